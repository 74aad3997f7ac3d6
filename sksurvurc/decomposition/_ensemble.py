"""EMD-signal's noise-assisted decompositions, made reproducible, scale-equivariant, fixed-size."""

from copy import deepcopy
from typing import Any

import numpy as np

from sksurvurc._checks import Float64Array, RandomStateLike, check_count, create_generator
from sksurvurc._extras import require_extra


class FastSift:
    """This package's sift, in the form that EMD-signal's ensembles take as ``ext_EMD``.

    Parameters
    ----------
    n_sifts : int, optional
        As in ``EMDTransformer``.
    """

    def __init__(self, n_sifts: int | None = None) -> None:
        self.n_sifts = None if n_sifts is None else check_count(n_sifts, "n_sifts")

    def emd(self, S: Float64Array, T: Any = None, max_imf: int = -1) -> Float64Array:
        """Return `max_imf` IMFs of the evenly sampled `S`, or all if negative, and the residue."""
        from sksurvurc.decomposition._sift import decompose_rows

        # Each IMF is about an octave slower than the one before.
        out = np.empty((1, (max_imf if max_imf > 0 else len(S).bit_length()) + 1, len(S)))
        decompose_rows(np.array([S], dtype=np.float64), self.n_sifts or 0, out)
        imfs = out[0, :-1]
        residue = out[0, -1:]
        # Zero padding prevents a trial's residue from being averaged with other trials' IMFs.
        return out[0] if max_imf > 0 else np.vstack([imfs[imfs.any(axis=1)], residue])


def make_ensemble(decomposer: Any, n_sifts: int | None, random_state: RandomStateLike) -> Any:
    """Return a new, seeded EEMD or CEEMDAN instance for the parameter `decomposer`."""
    require_extra("emd", f"decomposer={decomposer!r}")
    from PyEMD import CEEMDAN, EEMD

    if isinstance(decomposer, str):
        decomposer = {"eemd": EEMD, "ceemdan": CEEMDAN}.get(decomposer.lower(), decomposer)
    if decomposer in (EEMD, CEEMDAN):
        ensemble = decomposer(ext_EMD=FastSift(n_sifts))
        ensemble.noise_seed(0)
    elif isinstance(decomposer, EEMD | CEEMDAN):
        ensemble = deepcopy(decomposer)
    else:
        raise ValueError(
            "decomposer must be None, 'eemd', 'ceemdan', or an EEMD or CEEMDAN from EMD-signal; "
            f"got {decomposer!r}."
        )
    check_count(ensemble.trials, "decomposer.trials")
    # EMD-signal's process pool restarts for every window, and gives each worker the same noise.
    ensemble.parallel = False
    if random_state is not None:
        ensemble.noise_seed(int(create_generator(random_state).integers(2**32)))
    return ensemble


def decompose_with_ensemble(
    ensemble: Any, rows: Float64Array, n_imfs: int, n_lags: int
) -> Float64Array:
    """Return each row's latest component samples, of shape (n_rows, n_imfs + 1, n_kept)."""
    ensemble = deepcopy(ensemble)
    initial_rng_state = ensemble.random.get_state()
    out = np.zeros((len(rows), n_imfs + 1, n_lags))
    for row, components in zip(np.asarray(rows, np.float64), out, strict=True):
        # A row with no oscillation would get IMFs that consist only of the added noise.
        if FastSift(1).emd(row, max_imf=1)[0].any():
            magnitude = np.abs(row).max()
            scale = magnitude * np.std(row / magnitude)
            # Every row gets the same noise, so that its result is independent of the other rows.
            ensemble.random.set_state(initial_rng_state)
            imfs = ensemble((row - row.mean()) / scale, max_imf=n_imfs)[:-1][:n_imfs]
            components[: len(imfs)] = scale * imfs[:, -n_lags:]
        components[-1] = row[-n_lags:] - components.sum(axis=0)
    return out
