"""Running a model."""

import functools
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import NotRequired, TypeAlias, TypedDict, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from lockstep._engine import Engine
from lockstep._library import (
    CData,
    Path,
    c_options,
    c_path,
    c_texts,
    check,
    create,
    decode,
    ffi,
    is_list,
    lib,
    names,
)
from lockstep._loading import find_folder, warn, warnings_of

Floats: TypeAlias = NDArray[np.float32]
Ids: TypeAlias = NDArray[np.int32]
Item = TypeVar("Item")


class Hit(TypedDict):
    """A document's place in a ranking."""

    corpus_id: int
    score: float
    text: NotRequired[str]


class Model:
    """A Hugging Face model, from a folder or by its name on the hub.

    Threads may share one, and take turns. It works in a forked child, and is pickled as its folder's path.
    """

    def __init__(
        self,
        model_name_or_path: Path,
        *,
        revision: str | None = None,
        local_files_only: bool = False,
        max_length: int | None = None,
        precision: str | None = None,
        device: str | None = None,
        threads: int | None = None,
    ) -> None:
        self._engine = Engine(find_folder(model_name_or_path, revision, local_files_only), threads, device)
        self._max_length, self._precision = max_length, precision
        self._tokenizer: CData = None
        model = self._engine.model
        self._task = decode(lib.ls_model_task(model))
        self._labels = tuple(names(lib.ls_model_label, model))
        self._embedding_size: int = lib.ls_model_embedding_size(model)
        self._own_max_length: int = lib.ls_model_max_length(model)
        warn(warnings_of(model))

    def __reduce__(self) -> tuple[Callable[[str], "Model"], tuple[str]]:
        reopen = functools.partial(
            type(self),
            max_length=self._max_length,
            precision=self._precision,
            device=self._engine.device,
            threads=self._engine.threads,
        )
        return reopen, (self._engine.folder,)

    @property
    def task(self) -> str:
        """What the model's head does, such as "classify" or "regress"; "embed" if it has none."""
        return self._task

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of predict()'s columns."""
        return self._labels

    @property
    def max_seq_length(self) -> int:
        """Texts are cut to this many tokens."""
        return self._max_length or self._own_max_length

    def get_embedding_dimension(self) -> int:
        return self._embedding_size

    def _options(self, kind: str = "ls_inference_options", **fields: object) -> CData:
        return c_options(kind, max_length=self._max_length, precision=self._precision, **fields)

    def _fill(
        self, out: Floats, batch_size: int | None, function: Callable[..., int], *arguments: object
    ) -> None:
        if self._engine.run(function, *arguments, ffi.from_buffer("float[]", out), micro_batch=batch_size):
            self._warn_of_cut(stacklevel=4)

    def _warn_of_cut(self, stacklevel: int) -> None:
        message = f"texts were cut at the maximum length, {self.max_seq_length} tokens"
        warnings.warn(message, stacklevel=stacklevel)

    def encode(
        self,
        sentences: str | Iterable[str],
        *,
        prompt_name: str | None = None,
        prompt: str | None = None,
        normalize_embeddings: bool = False,
        batch_size: int | None = None,
    ) -> Floats:
        """A row of embeddings for each sentence; for a single str, its one vector."""
        texts = c_texts(_listed(sentences), "sentences")
        options = self._options(prompt=prompt, prompt_name=prompt_name)
        out = np.empty((len(texts), self._embedding_size), np.float32)
        self._fill(out, batch_size, lib.ls_embed, texts, len(texts), options)
        if normalize_embeddings:
            _normalize(out)
        return out.reshape(-1) if isinstance(sentences, str) else out

    def predict(
        self, sentences: str | Iterable[str] | Iterable[Sequence[str]], *, batch_size: int | None = None
    ) -> Floats:
        """A row of probabilities, in the order of `labels`, for each text or pair of texts.

        A regression model gives its values, and if it has one output the result has no axis for them.
        """
        items: list[Sequence[str]] = _listed(sentences)
        if items and isinstance(items[0], tuple | list | np.ndarray):
            function, texts = lib.ls_predict_pairs, _split_pairs(items)
        else:
            function, texts = lib.ls_predict, [c_texts(items, "sentences")]
        row = () if self._task == "regress" and len(self._labels) == 1 else (len(self._labels),)
        out = np.empty((len(items), *row), np.float32)
        self._fill(out, batch_size, function, *texts, len(items), self._options())
        return out.reshape(row) if isinstance(sentences, str) else out

    def rank(
        self,
        query: str,
        documents: Iterable[str],
        *,
        top_k: int | None = None,
        return_documents: bool = False,
        batch_size: int | None = None,
    ) -> list[Hit]:
        """Sorts documents by a cross-encoder's logit for each: the best first, and ties in their order."""
        if top_k is not None and top_k < 0:
            raise ValueError(f"top_k cannot be negative: {top_k}")
        listed = _listed(documents)
        queries, texts = c_texts([query], "query"), c_texts(listed, "documents")

        def rerank(context: CData, *rest: object) -> int:
            return int(lib.ls_rerank(context, queries[0], *rest))  # which keeps the query's bytes alive

        logits = np.empty(len(texts), np.float32)
        self._fill(logits, batch_size, rerank, texts, len(texts), self._options())
        hits = [
            Hit(corpus_id=int(i), score=float(logits[i])) for i in np.argsort(-logits, kind="stable")[:top_k]
        ]
        for hit in hits if return_documents else ():
            hit["text"] = listed[hit["corpus_id"]]
        return hits

    @overload
    def generate(  # type: ignore[overload-overlap]  # a str is iterable too
        self,
        prompts: str,
        *,
        max_new_tokens: int | None = ...,
        temperature: float | None = ...,
        top_k: int | None = ...,
        top_p: float | None = ...,
        seed: int | None = ...,
        stop_strings: str | Iterable[str] | None = ...,
        batch_size: int | None = ...,
    ) -> str: ...
    @overload
    def generate(
        self,
        prompts: Iterable[str],
        *,
        max_new_tokens: int | None = ...,
        temperature: float | None = ...,
        top_k: int | None = ...,
        top_p: float | None = ...,
        seed: int | None = ...,
        stop_strings: str | Iterable[str] | None = ...,
        batch_size: int | None = ...,
    ) -> list[str]: ...
    def generate(
        self,
        prompts: str | Iterable[str],
        *,
        max_new_tokens: int | None = 256,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop_strings: str | Iterable[str] | None = None,
        batch_size: int | None = None,
    ) -> str | list[str]:
        """The new text for each prompt. It is greedy unless given temperature, top_k or top_p."""
        if max_new_tokens == 0:  # which the library takes for no limit
            raise ValueError("max_new_tokens is 0; it must be positive, or None for no limit")
        texts = c_texts(_listed(prompts), "prompts")
        stops = c_texts(() if stop_strings is None else _listed(stop_strings), "stop_strings")
        if temperature is None and (top_k is not None or top_p is not None):
            temperature = 1
        options = self._options(
            "ls_generate_options",
            max_new_tokens=max_new_tokens,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            seed=seed,
            stops=stops,
            stop_count=len(stops),
        )
        results = [""] * len(texts)

        def collect(_user: CData, continuation: CData) -> int:
            if continuation.ending != lib.LS_ENDING_NONE:
                results[continuation.index] = ffi.buffer(continuation.text.data, continuation.text.size)[
                    :
                ].decode()
            return int(lib.LS_OK)

        listener = ffi.callback("ls_continuation_listener", collect, error=lib.LS_ERR_INTERNAL)
        arguments = texts, len(texts), options, listener, ffi.NULL
        if self._engine.run(lib.ls_generate, *arguments, micro_batch=batch_size):
            self._warn_of_cut(stacklevel=3)
        return results[0] if isinstance(prompts, str) else results

    @overload
    def tokenize(self, texts: str) -> Ids: ...  # type: ignore[overload-overlap, unused-ignore]
    @overload
    def tokenize(self, texts: Iterable[str]) -> list[Ids]: ...
    def tokenize(self, texts: str | Iterable[str]) -> Ids | list[Ids]:
        """Each text's token ids, with special tokens, uncut."""
        if self._tokenizer is None:
            self._tokenizer = create("ls_tokenizer", lib.ls_tokenizer_load, c_path(self._engine.folder))
        tokenizer, array = self._tokenizer, c_texts(_listed(texts), "texts")
        ids = [_token_ids(tokenizer, text) for text in array]
        return ids[0] if isinstance(texts, str) else ids


def _listed(texts: str | Iterable[Item]) -> list[str | Item]:
    if isinstance(texts, str):
        return [texts]
    if isinstance(texts, Iterable) and not is_list(texts):
        raise TypeError(f"texts cannot be a {type(texts).__name__}: give one column, a list or a str")
    return list(texts)


def _split_pairs(pairs: list[Sequence[str]]) -> list[CData]:
    for index, pair in enumerate(pairs):
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise ValueError(f"sentences[{index}] is not a pair of texts; give only pairs, or only texts")
    return [c_texts((pair[side] for pair in pairs), f"text {side} of sentences") for side in (0, 1)]


def _normalize(embeddings: Floats) -> None:
    """A running sum has one order on every machine, which np.sum and np.linalg.norm do not promise."""
    squares = np.zeros(len(embeddings))
    for column in embeddings.T:
        squares += np.square(column, dtype=np.float64)
    embeddings /= np.maximum(np.sqrt(squares), 1e-12)[:, None]


def _token_ids(tokenizer: CData, text: CData) -> Ids:
    count = ffi.new("size_t *", text.size // 2 + 8)  # a guess, which the first call corrects
    while True:
        ids = np.empty(count[0], np.int32)
        check(lib.ls_tokenizer_encode(tokenizer, text, ffi.from_buffer("int32_t[]", ids), len(ids), count))
        if count[0] <= len(ids):
            return ids[: count[0]].copy()
