import pickle
import shutil
import warnings
from typing import Any

import numpy as np
from lockstep import Model
from support import CLASSIFIER, DECODER, EMBEDDER, OTHERS, REGRESSOR, T5, TEXTS, Case, run_command


class SameAsTheCommand(Case):
    def embed(self, *flags: object) -> list[Any]:
        return [
            row["embedding"]
            for row in run_command("embed", "--model", EMBEDDER, self.write(text=TEXTS), *flags)
        ]

    def test_embeddings(self) -> None:
        expected = self.embed()
        self.assert_same_bits(Model(EMBEDDER).encode(TEXTS), expected)
        self.assert_same_bits(Model(EMBEDDER, threads=3).encode(np.array(TEXTS), batch_size=2), expected)
        self.assert_same_bits(Model(EMBEDDER).encode(TEXTS[1]), expected[1])

    def test_embeddings_with_prompts(self) -> None:
        model = Model(EMBEDDER)
        self.assert_same_bits(model.encode(TEXTS, prompt="é: "), self.embed("--prompt", "é: "))
        self.assert_same_bits(model.encode(TEXTS, prompt_name="query"), self.embed("--prompt-name", "query"))

    def test_a_pickled_model_keeps_its_precision_and_length(self) -> None:
        model = pickle.loads(pickle.dumps(Model(EMBEDDER, precision="int8", max_length=4)))
        with self.assertWarnsRegex(UserWarning, "cut at the maximum length, 4 tokens") as caught:
            ours = model.encode(TEXTS)
        self.assertEqual(caught.filename, __file__)
        self.assert_same_bits(ours, self.embed("--precision", "int8", "--max-length", 4))
        with warnings.catch_warnings(action="error"):
            model.encode("a")

    def test_probabilities(self) -> None:
        model = Model(CLASSIFIER)
        rows = run_command(
            "predict", "--model", CLASSIFIER, self.write(text=TEXTS), "--top-k", len(model.labels)
        )
        scores = [{each["label"]: each["score"] for each in row["top"]} for row in rows]
        expected = [[row[label] for label in model.labels] for row in scores]
        self.assert_same_bits(model.predict(TEXTS), expected)
        self.assert_same_bits(model.predict(TEXTS[0]), expected[0])

    def test_values_of_pairs(self) -> None:
        file = self.write(a=TEXTS, b=OTHERS)
        rows = run_command("predict", "--model", REGRESSOR, file, "--text-column", "a", "--pair-column", "b")
        pairs = list(zip(TEXTS, OTHERS, strict=True))
        self.assert_same_bits(Model(REGRESSOR).predict(pairs), [row["value"] for row in rows])

    def test_ranking_with_ties(self) -> None:
        documents = TEXTS * 2
        rows = run_command("rerank", "--model", REGRESSOR, "--query", "my card", self.write(text=documents))
        expected = [{"corpus_id": row["index"], "score": float(np.float32(row["logit"]))} for row in rows]
        model = Model(REGRESSOR)
        self.assertEqual(model.rank("my card", documents), expected)
        best = expected[0] | {"text": documents[rows[0]["index"]]}
        self.assertEqual(model.rank("my card", documents, top_k=1, return_documents=True), [best])

    def test_generated_texts(self) -> None:
        decoder = shutil.copytree(DECODER, self.scratch / "decoder")
        shutil.copy(decoder / "ForCausalLM/model.safetensors", decoder)
        for folder in (decoder, T5):
            model, command = Model(folder), ["generate", "--model", folder, self.write(text=TEXTS)]
            greedy = [row["text"] for row in run_command(*command, "--max-new-tokens", 9)]
            self.assertEqual(model.generate(TEXTS, max_new_tokens=9), greedy)
            self.assertEqual(model.generate(TEXTS[3], max_new_tokens=9), greedy[3])
            rows = run_command(*command, "--max-new-tokens", 9, "--top-k", 50, "--seed", 3, "--stop", "e")
            sampled = model.generate(TEXTS, max_new_tokens=9, top_k=50, seed=3, stop_strings="e")
            self.assertEqual(sampled, [row["text"] for row in rows])
            self.assertNotEqual(sampled, greedy)

    def test_token_ids(self) -> None:
        texts = [*TEXTS, "?" * 500]
        expected = [
            row["ids"] for row in run_command("tokenize", "--model", EMBEDDER, self.write(text=texts))
        ]
        self.assertEqual([ids.tolist() for ids in Model(EMBEDDER).tokenize(texts)], expected)
        self.assertEqual(Model(EMBEDDER).tokenize(texts[0]).tolist(), expected[0])


class Shapes(Case):
    def test_no_texts_give_no_rows(self) -> None:
        model = Model(CLASSIFIER)
        self.assertEqual(model.encode([]).shape, (0, model.get_embedding_dimension()))
        self.assertEqual(model.predict([]).shape, (0, len(model.labels)))
        self.assertEqual(Model(REGRESSOR).rank("a", []), [])

    def test_a_prompt_that_is_cut_causes_a_warning(self) -> None:
        with self.assertWarnsRegex(UserWarning, "cut at the maximum length, 3 tokens") as caught:
            Model(T5, max_length=3).generate(TEXTS, max_new_tokens=1)
        self.assertEqual(caught.filename, __file__)

    def test_generating_takes_any_iterable_and_none_for_no_setting(self) -> None:
        model = Model(T5)
        expected = model.generate(TEXTS, max_new_tokens=3)
        self.assertEqual(model.generate(iter(TEXTS), max_new_tokens=3, stop_strings=None), expected)

    def test_normalized_embeddings_have_unit_length(self) -> None:
        model = Model(CLASSIFIER)
        plain = model.encode(TEXTS).astype(np.float64)
        unit = model.encode(TEXTS, normalize_embeddings=True)
        np.testing.assert_allclose(unit, plain / np.linalg.norm(plain, axis=1, keepdims=True), rtol=2e-7)
        self.assert_same_bits(model.encode(TEXTS[2], normalize_embeddings=True), unit[2])


class BadInput(Case):
    def test_the_librarys_messages_are_raised(self) -> None:
        model = Model(EMBEDDER)
        with self.assertRaisesRegex(FileNotFoundError, "absent"):
            Model(self.scratch / "absent", local_files_only=True)
        with self.assertRaisesRegex(ValueError, "nonsense.*query"):
            model.encode(TEXTS, prompt_name="nonsense")
        with self.assertRaisesRegex(ValueError, r"texts\[1\].*UTF-8"):
            model.encode(["a", "\ud800"])
        with self.assertRaisesRegex(NotImplementedError, "head"):
            model.predict(TEXTS)
        with self.assertRaisesRegex(ValueError, "thread"):
            Model(EMBEDDER, threads=-2)
        self.assertEqual(len(model.encode(TEXTS)), len(TEXTS))

    def test_wrong_values_are_named(self) -> None:
        model: Any = Model(CLASSIFIER)
        with self.assertRaisesRegex(TypeError, r"sentences\[1\] must be a str, not float"):
            model.encode(["a", float("nan")])
        with self.assertRaisesRegex(ValueError, r"sentences\[1\] is not a pair"):
            model.predict([("a", "b"), "cd"])
        for call in model.encode, model.predict:
            with self.assertRaisesRegex(TypeError, "cannot be a dict: give one column"):
                call({"text": TEXTS})
        with self.assertRaisesRegex(TypeError, "cannot be a bytes"):
            model.encode(b"")
        with self.assertRaisesRegex(ValueError, "max_new_tokens is 0"):
            Model(T5).generate("a", max_new_tokens=0)
        with self.assertRaisesRegex(ValueError, "NUL"):
            model.encode("a", prompt="b\0c")
        with self.assertRaisesRegex(ValueError, "threads is out of range"):
            Model(EMBEDDER, threads=2**32 + 1)
