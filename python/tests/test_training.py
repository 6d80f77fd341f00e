import enum
import json
import typing
import warnings
from pathlib import Path
from typing import Any

import lockstep
import numpy as np
from lockstep import _library, _settings
from support import CLASSIFIER, DECODER, EMBEDDER, T5, TICKETS, Case, run_command

TEXT, LABEL = TICKETS["text"], TICKETS["label"]
SCORE = [len(label) / 10 for label in LABEL]


def weights(folder: Path) -> bytes:
    return (folder / "model.safetensors").read_bytes()


class SameAsTheCommand(Case):
    def compare(self, model: Path, columns: dict[str, Any], flags: str, **settings: Any) -> None:
        ours, theirs, file = (
            self.scratch / "ours",
            self.scratch / "theirs",
            self.write_table(columns, "t.jsonl"),
        )
        with warnings.catch_warnings(action="ignore"):
            result = lockstep.train(
                model, columns, ours, eval_dataset=columns, epochs=2, threads=3, **settings
            )
        arguments = ["--model", model, "--train", file, "--eval", file, "--out", theirs, "--epochs", 2]
        (expected,) = run_command("train", *arguments, "--json", *flags.split())
        self.assertTrue(weights(ours) == weights(theirs))
        self.assertEqual(result.step, expected["steps"])
        self.assertIn("loss", result.metrics)
        for name, value in result.metrics.items():
            self.assertAlmostEqual(value, expected["eval"][name], delta=abs(value) * 1e-6)

    def test_classification(self) -> None:
        self.compare(EMBEDDER, TICKETS, "")

    def test_a_recipe_with_lists(self) -> None:
        self.compare(
            EMBEDDER,
            TICKETS,
            "--lr 0.01 --batch-size 8 --seed 7 --freeze embeddings --freeze layer.0 "
            "--class-weight delivery=3 --schedule cosine --keep-best --monitor f1 --eval-every 2",
            learning_rate=0.01,
            batch_size=8,
            seed=7,
            frozen=["embeddings", "layer.0"],
            class_weights={"delivery": 3},
            schedule="cosine",
            keep_best=True,
            monitor="f1",
            eval_every=2,
        )

    def test_a_target_before_its_source(self) -> None:
        self.compare(T5, {"target": LABEL, "source": TEXT}, "--task seq2seq")

    def test_lora_with_integer_labels(self) -> None:
        columns = {"text": TEXT, "label": [i % 2 for i in range(len(TEXT))]}
        self.compare(
            CLASSIFIER, columns, "--lora-rank 2 --lora-target query", lora_rank=2, lora_targets="query"
        )

    def test_multi_label(self) -> None:
        self.compare(
            EMBEDDER, {"text": TEXT, "labels": [[each, "x"][: i % 3] for i, each in enumerate(LABEL)]}, ""
        )

    def test_regression_on_pairs(self) -> None:
        self.compare(
            EMBEDDER,
            {"sentence1": TEXT, "sentence2": LABEL, "score": SCORE},
            "--task regress",
            task="regress",
        )

    def test_embeddings_with_scores(self) -> None:
        self.compare(
            EMBEDDER, {"sentence1": TEXT, "sentence2": LABEL, "score": SCORE}, "--task embed", task="embed"
        )

    def test_embeddings_with_negatives(self) -> None:
        columns = {"anchor": TEXT, "positive": [t[3:] for t in TEXT], "negative": [t[::-1] for t in TEXT]}
        self.compare(EMBEDDER, columns, "--task embed", task="embed")

    def test_language_model(self) -> None:
        self.compare(DECODER, {"text": TEXT}, "--max-length 16", max_length=16)

    def test_sequence_to_sequence(self) -> None:
        self.compare(T5, {"source": TEXT, "target": LABEL}, "--prompt x:", prompt="x:")


class Runs(Case):
    def train(self, name: str, columns: Any = TICKETS, **settings: Any) -> lockstep.Progress:
        with warnings.catch_warnings(action="ignore"):
            return lockstep.train(EMBEDDER, columns, self.scratch / name, max_steps=6, **settings)

    def test_the_callback_hears_of_steps_and_validations(self) -> None:
        heard: list[lockstep.Progress] = []
        result = self.train("out", eval_dataset=TICKETS, eval_every=3, callback=heard.append)
        self.assertEqual([each.step for each in heard if not each.metrics], [1, 2, 3, 4, 5, 6])
        self.assertEqual([each.step for each in heard if each.metrics], [3, 6])
        self.assertEqual(heard[-1], result)

    def test_a_callbacks_exception_pauses_and_resuming_gives_the_same_bits(self) -> None:
        def fail(progress: lockstep.Progress) -> None:
            if progress.step == 2:
                raise LookupError("enough")

        heard: list[lockstep.Progress] = []
        try:
            self.train("paused", callback=fail)
        except LookupError:  # while its traceback lives, as in a notebook
            self.train("paused", resume=True, callback=heard.append)
        self.assertEqual([each.step for each in heard], [3, 4, 5, 6])
        self.train("whole")
        self.assertTrue(weights(self.scratch / "paused") == weights(self.scratch / "whole"))

    def test_a_model_is_replaced_only_on_request(self) -> None:
        self.train("out")
        with self.assertRaisesRegex(FileExistsError, "out"):
            self.train("out", seed=1)
        self.train("out", seed=1, overwrite=True)
        self.assertEqual(json.loads((self.scratch / "out/run.json").read_text())["recipe"]["seed"], 1)

    def test_the_command_finds_the_columns_of_the_training(self) -> None:
        self.train("out", {"b": TEXT, "a": LABEL, "score": SCORE}, task="regress")
        rows = run_command("predict", "--model", self.scratch / "out", self.write(a=LABEL, b=TEXT))
        with self.assertWarnsRegex(UserWarning, "cut"):
            ours = lockstep.Model(self.scratch / "out").predict(list(zip(TEXT, LABEL, strict=True)))
        self.assert_same_bits(ours, [row["value"] for row in rows])

    def test_validation_finds_its_columns_by_name(self) -> None:
        columns = {"a": TEXT, "b": LABEL, "score": SCORE}
        same = self.train("same", columns, task="regress", eval_dataset=columns)
        turned = self.train("turned", columns, task="regress", eval_dataset=dict(reversed(columns.items())))
        self.assertEqual(turned.metrics["loss"], same.metrics["loss"])

    def test_the_trainers_warnings_are_passed_on(self) -> None:
        with self.assertWarnsRegex(UserWarning, "cut") as caught:
            lockstep.train(EMBEDDER, TICKETS, self.scratch / "out", max_steps=1, max_length=4)
        self.assertEqual(caught.filename, __file__)

    def test_a_stray_column_beside_the_text_causes_a_warning(self) -> None:
        with self.assertWarnsRegex(UserWarning, r"\['label_text'\] is read as a second text"):
            lockstep.train(EMBEDDER, TICKETS | {"label_text": LABEL}, self.scratch / "stray", max_steps=1)
        with warnings.catch_warnings(action="ignore"):
            warnings.filterwarnings("error", ".*second text")
            lockstep.train(EMBEDDER, TICKETS | {"text_pair": LABEL}, self.scratch / "pair", max_steps=1)

    def test_numpys_bools_and_enums_of_strings_are_labels(self) -> None:
        self.train("bools", {"text": TEXT, "label": np.array(LABEL) == "billing"})
        self.assertEqual(lockstep.Model(self.scratch / "bools").labels, ("False", "True"))

        Answer = enum.Enum("Answer", {"NO": "no", "YES": "yes"}, type=str)
        self.train("enum", {"text": TEXT, "label": list(Answer) * 20}, class_weights={Answer.NO: 2})
        self.assertEqual(lockstep.Model(self.scratch / "enum").labels, ("no", "yes"))

    def test_bad_input_is_named_and_nothing_is_written(self) -> None:
        cases: list[tuple[type[Exception], str, Any, dict[str, Any]]] = [
            (TypeError, "must be columns", TEXT, {}),
            (TypeError, r"train_dataset\['text'\] must be a list", {"text": "ab", "label": [0, 1]}, {}),
            (
                TypeError,
                r"train_dataset\['id'\]\[0\] must be a str, not int",
                {"id": range(40)} | TICKETS,
                {},
            ),
            (TypeError, r"\['score'\]\[0\] is 0.8.*regress", {"text": TEXT, "score": SCORE}, {}),
            (TypeError, "must be a list, not a dict", {"text": TEXT, "label": dict(enumerate(LABEL))}, {}),
            (TypeError, "must be a list, not a set", {"text": {"a", "b"}, "label": [0, 1]}, {}),
            (TypeError, r"\[0\] is \{'x': 0\}", {"text": TEXT[:2], "labels": [{"x": 0}, {"y": 1}]}, {}),
            (TypeError, r"\[1\] is nan: .*an int$", {"text": TEXT[:2], "label": ["x", np.nan]}, {}),
            (TypeError, r"\[0\] is \[array", {"text": TEXT[:1], "labels": [list(np.eye(2))]}, {}),
            (TypeError, "class_weights must map", TICKETS, {"class_weights": "balanced"}),
            (TypeError, "must be a number", TICKETS, {"task": "regress"}),
            (
                ValueError,
                r"\[1\] is .*a flag for each",
                {"text": TEXT[:3], "labels": [[0, 1], [0, 1, 0], [2]]},
                {},
            ),
            (ValueError, "a flag for each", {"text": TEXT[:2], "labels": np.eye(2)}, {}),
            (ValueError, "differ in length", {"text": TEXT, "label": LABEL[1:]}, {}),
            (ValueError, "at most one of", TICKETS | {"score": SCORE}, {}),
            (ValueError, 'no column "label"', {"text": TEXT}, {}),
            (ValueError, "train_dataset, line 2: .*label", {"text": ["a", "b"], "label": ["x", " "]}, {}),
            (ValueError, "task must be one of", TICKETS, {"task": "tag"}),
            (TypeError, "unexpected keyword argument 'lr'", TICKETS, {"lr": 0.1}),
            (TypeError, "batch_size cannot be the str '8'", TICKETS, {"batch_size": "8"}),
            (ValueError, "nonsense", TICKETS, {"frozen": ["nonsense"]}),
            (ValueError, "the batch size is 0", TICKETS, {"batch_size": 0}),
        ]
        for kind, message, columns, settings in cases:
            with self.subTest(message), self.assertRaisesRegex(kind, message):
                self.train("out", columns, **settings)
        self.assertFalse((self.scratch / "out").exists())


class Headers(Case):
    def test_each_setting_has_the_type_of_its_field(self) -> None:
        types = {
            "char *": str,
            "double": float,
            "_Bool": bool,
            "int32_t": int,
            "int64_t": int,
            "uint64_t": int,
        }
        for kind, settings in _settings.STRUCTS.items():
            fields = dict(_library.ffi.typeof(kind).fields)
            for name, hint in typing.get_type_hints(settings).items():
                with self.subTest(name):
                    self.assertIs(types.get(fields[name].type.cname), None if typing.get_args(hint) else hint)
