"""vGraph's options."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from getm_scale.errors import InputError
from getm_scale.options.base import Options, option


def community_counts(text: str) -> int | tuple[int, ...]:
    counts = tuple(int(count) for count in text.split(","))
    return counts if len(counts) > 1 else counts[0]


@dataclass(repr=False, eq=False)
class VGraphOptions(Options):
    n_communities: int | Sequence[int] | None = option(
        None,
        "how many communities; 5,4 is a tree of five with four inside each",
        parse=community_counts,
        flag="communities",
    )
    smoothness: float = option(0.0, "λ, the weight of community smoothness; above 0 is vGraph+", parse=float, minimum=0)
    width: int | None = option(None, "length of the embeddings (default: 32 to 128, by the communities)", minimum=2)
    epochs: int | None = option(None, "passes over the links (default: 10 to 100 steps' worth, by size)", minimum=0)
    batch_size: int | None = option(None, "links in a step (default: two for each node, or 262144 if more)", minimum=1)
    learning_rate: float = option(0.3, "the most that one step changes a logit", parse=float, minimum=0)
    truth: str | None = option(None, "file of known communities, one a line, which only adds F1 and Jaccard", parse=str)

    @property
    def branching(self) -> tuple[int, ...]:
        """The number of children of a community at each level."""
        wanted: Any = self.n_communities
        counts = tuple(wanted) if isinstance(wanted, Sequence) else (wanted,)
        whole = tuple(int(count) for count in counts if isinstance(count, Integral) and int(count) >= 1)
        if not whole or len(whole) < len(counts):
            given = "" if wanted is None else f", not {wanted!r}"
            raise InputError(
                f"give the number of communities (--communities): 1 or more, or one number a level such as 5,4{given}"
            )
        return whole

    def check_options(self) -> None:
        super().check_options()
        _ = self.branching
