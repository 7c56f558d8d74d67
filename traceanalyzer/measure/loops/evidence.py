"""Scores a loop as the program's step: its fit, times the weights of the evidence that it shows."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from traceanalyzer.measure.loops.iterations import MOSTLY
from traceanalyzer.measure.loops.loop import Loop
from traceanalyzer.measure.loops.sequence import MANY_REPEATS
from traceanalyzer.measure.loops.signs import Sign

# These are judgements about real programs. Each comment says what it separates.
_LAYER_OPS = 80  # a transformer layer launches fewer kernels, and a pass through a whole network more
_MOST_LAYERS = 300  # no network is deeper
_MOST_ATTENTION_KERNELS = 4  # in one layer; the backward pass of flash attention takes three
_LEAST_MATRIX_KERNELS = 4  # in one layer; a benchmark of attention alone has fewer
# No single layer or block has so many such kernels. BERT-base has 12 layers, and ResNet-50 has 53 convolutions.
_OF_A_NETWORK = {Sign.ATTENTION: 12, Sign.CONVOLUTION: 48}
_MOST_OF_THE_WORK = 0.7  # an optimizer's loop over the parameters holds less of its training step
_NEXT_LEVEL = 1.4  # nested loops differ by a factor of two or more
_CLEARLY_MORE_ALIKE = 0.05


def _updates(loop: Loop) -> bool:
    """Return whether an iteration is a training step. TensorFlow also updates each layer after its gradient."""
    if not (loop.shows(Sign.OPTIMIZER) and loop.shows(Sign.MATRIX)):
        return False
    return loop.shows(Sign.INPUT) or loop.shows(Sign.WAIT) or _is_whole_pass(loop)  # so it is more than a layer


def _is_whole_pass(loop: Loop) -> bool:
    """Return whether an iteration runs a model from its input to its output."""
    if any(loop.shows(sign) for sign in (Sign.EMBEDDING, Sign.LOSS, Sign.SAMPLER)):
        return True
    is_deep = any(loop.usual_count(sign) >= least for sign, least in _OF_A_NETWORK.items())
    # A few layers in a row are long too, but each of them repeats the same uploads and waits.
    is_long = _signs_of_the_host(loop) > 0 and loop.length > _LAYER_OPS * loop.equal_parts
    # Autotuning and the rounds of a benchmark also run long stretches of kernels, but only a few.
    return loop.repeats >= MANY_REPEATS and (is_deep or is_long)


def _is_part_of_a_pass(loop: Loop) -> bool:
    """Return whether the iterations are the layers of a model, or an optimizer's loop over their parameters."""
    if loop.cue.named or loop.repeats > _MOST_LAYERS or _updates(loop) or _is_whole_pass(loop):
        return False
    if not loop.shows(Sign.MATRIX):
        return loop.coverage < _MOST_OF_THE_WORK and _is_unexplained(loop, Sign.MATRIX, 0)
    is_transformer_layer = (
        0 < loop.usual_count(Sign.ATTENTION) <= _MOST_ATTENTION_KERNELS
        and loop.usual_count(Sign.MATRIX) >= _LEAST_MATRIX_KERNELS
        and not loop.shows(Sign.CONVOLUTION)
    )
    changes_size = int(np.count_nonzero(np.diff(loop.size))) > loop.repeats / 2  # as the blocks of a CNN do
    # What comes before a long loop may be start-up. Before a shorter one it may be the forward pass.
    is_long = loop.length > _LAYER_OPS or (loop.repeats >= MANY_REPEATS and loop.coverage >= _MOST_OF_THE_WORK)
    since = loop.first[0] if is_long else 0
    model_goes_on = any(_is_unexplained(loop, sign, since) for sign in (Sign.MATRIX, Sign.LOSS, Sign.SAMPLER))
    return is_transformer_layer + changes_size + model_goes_on > _signs_of_the_host(loop)


def _is_unexplained(loop: Loop, sign: Sign, since: int) -> bool:
    """Return whether a sign shows, from this place on, outside the loop or in a new kernel at the loop's end."""
    places = loop.sequence.places_with(sign)
    places = places[places >= since]
    is_outside = np.searchsorted(loop.first, places, side="right") == np.searchsorted(loop.stop, places, side="right")
    at_end = places[places >= loop.first[loop.repeats - 1]]
    return bool(is_outside.any()) or not np.isin(loop.sequence.name[at_end], loop.typical.name).all()


# Every program uploads at its start and waits at its end, so those count only in many iterations.
def _has_input(loop: Loop) -> bool:
    return loop.repeats >= MANY_REPEATS and loop.shows(Sign.INPUT)


def _share_awaited(loop: Loop) -> float:
    return loop.share_with(Sign.WAIT) if loop.repeats >= MANY_REPEATS else 0


def _signs_of_the_host(loop: Loop) -> int:
    return _has_input(loop) + (_share_awaited(loop) >= MOSTLY)


def _share_after_a_wait(loop: Loop) -> float:
    """Return the part of the iterations that begin just after the host has waited for the GPU."""
    return float(loop.sequence.follows_a_wait[loop.first].mean())


def _lacks_an_upload(loop: Loop) -> bool:
    """Return whether uploads come back again and again, but in only some of the iterations."""
    signs = (Sign.INPUT, Sign.SMALL_UPLOAD)
    return any(loop.share_with(sign) * loop.repeats >= MANY_REPEATS and not loop.shows(sign) for sign in signs)


def _share_without_update(loop: Loop) -> float:
    return 1 - loop.share_with(Sign.OPTIMIZER) if loop.shows(Sign.OPTIMIZER) else 0


@dataclass(frozen=True)
class Evidence:
    weight: float
    shown_by: Callable[[Loop], float]  # how far a loop shows it, from 0 to 1
    # Every loop around one that shows it shows it too. Of such evidence only the strongest counts.
    is_inherited: bool = False


_WHOLE_PASS = 3
EVIDENCE = (
    Evidence(10, _updates, is_inherited=True),
    Evidence(_WHOLE_PASS, _is_whole_pass, is_inherited=True),
    Evidence(1.3, _has_input, is_inherited=True),
    Evidence(1.5, lambda loop: bool(loop.cue.named)),
    Evidence(1.2, _share_awaited),
    # These two choose where the iterations of one level begin.
    Evidence(1.05, lambda loop: loop.cue.family is not None),
    Evidence(1.02, _share_after_a_wait),
    Evidence(0.75, _lacks_an_upload),
    Evidence(0.4, lambda loop: bool(loop.cue.named) and loop.repeats == 1),  # one range shows no loop counter
    Evidence(0.3, _share_without_update),
    Evidence(0.1, _is_part_of_a_pass),
)


@dataclass(frozen=True, eq=False)
class Scored:
    loop: Loop
    own: float  # the score without evidence that it may have inherited
    inherited: float  # the weight of that evidence
    likeness: float  # of its iterations, in kernels and in size

    @classmethod
    def of(cls, loop: Loop) -> "Scored":
        own = prod(it.weight ** it.shown_by(loop) for it in EVIDENCE if not it.is_inherited)
        inherited = max(it.weight ** it.shown_by(loop) for it in EVIDENCE if it.is_inherited)
        # A whole pass is as large as its input, but other iterations that differ in size are chunks or chance.
        evenness = loop.evenness_of_work if inherited >= _WHOLE_PASS else loop.evenness_of_size
        return cls(loop, loop.fit * evenness * own, inherited, loop.likeness * evenness)

    @property
    def score(self) -> float:
        return self.own * self.inherited

    @property
    def is_whole(self) -> bool:
        """Whether its kernels, or the name of its ranges, show that an iteration is a whole one."""
        return self.inherited >= _WHOLE_PASS or bool(self.loop.cue.named)

    def only_repeats(self, other: "Scored") -> bool:
        """Return whether this loop owes its evidence to a loop inside it, and would lose to that one without it.

        A few iterations make one step if the program counts them as one, or if they are unlike and always come
        together, as a GAN's two updates do.
        """
        outer, inner = self.loop, other.loop
        is_inside = _NEXT_LEVEL * inner.work < outer.work and inner.repeats > _NEXT_LEVEL * max(outer.repeats, 2)
        if not is_inside or other.inherited < self.inherited or other.score <= self.own:
            return False
        is_cycle = self.likeness > other.likeness + _CLEARLY_MORE_ALIKE
        return inner.repeats > MANY_REPEATS * outer.repeats or not (outer.cue.named or is_cycle)
