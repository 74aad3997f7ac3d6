"""A regressor on windows as an sktime forecaster. Importing this loads sktime."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from sksurvurc._checks import check_count
from sksurvurc._extras import require_extra
from sksurvurc._nested import instantiate_nested_estimator
from sksurvurc.forecasting._arima._estimator import ARIMA
from sksurvurc.forecasting._emd._estimator import EMDForecaster
from sksurvurc.forecasting._multi_step import forecast_ahead
from sksurvurc.forecasting._template import can_update, make_forecaster
from sksurvurc.traces import make_windows

require_extra("sktime", "SktimeForecaster")

from sktime.forecasting.base import BaseForecaster, ForecastingHorizon  # noqa: E402


class SktimeForecaster(BaseForecaster):
    """Any regressor on windows, as an sktime forecaster. Needs the extra ``sktime``.

    Steps beyond the first are forecast as in ``forecast_ahead``. ``update`` advances the window.
    With ``update_params=True`` it also calls ``partial_fit`` if the regressor has one, and
    otherwise refits on the whole series. A gap in the index raises a ValueError.

    Parameters
    ----------
    forecaster : scikit-learn regressor or its class, optional
        By default ``ARIMA()``.
    window : int, default=128
        Reduced to half of the series in ``fit``, if that is shorter.

    Attributes
    ----------
    forecaster_ : regressor
    window_ : int

    Examples
    --------
    >>> import pandas as pd
    >>> from sksurvurc import ARIMA, SktimeForecaster
    >>> forecaster = SktimeForecaster(ARIMA((1, 1, 0))).fit(pd.Series([1.0, 3, 5, 7, 9]))
    >>> forecaster.predict(fh=[1, 3]).round(6).to_dict()
    {5: 11.0, 7: 15.0}
    """

    _tags: ClassVar[dict[str, Any]] = {
        "authors": "The sksurvurc developers",
        "maintainers": "The sksurvurc developers",
        "capability:exogenous": False,
        "capability:insample": False,
        "capability:pred_int:insample": False,
        "capability:update": True,
        "requires-fh-in-fit": False,
    }

    def __init__(self, forecaster: Any = None, window: int = 128) -> None:
        self.forecaster = forecaster
        self.window = window
        super().__init__()

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``forecaster__order`` also applies to a class or the default."""
        return super().set_params(**instantiate_nested_estimator(self, params, "forecaster", ARIMA))

    def _fit(self, y: pd.Series, X: Any = None, fh: Any = None) -> Self:
        _check_regular_index(y.index)
        self.window_ = min(check_count(self.window, "window"), max(len(y) // 2, 1))
        self.forecaster_ = make_forecaster(self.forecaster).fit(*self._make_windows(y))
        self._series = y.copy()
        self._name = y.name
        self._last_fitted_index = y.index[-1]
        self._is_revised = False
        return self

    def _update(self, y: pd.Series, X: Any = None, update_params: bool = True) -> Self:
        series = y.combine_first(self._series)
        # sktime's cutoff may have moved back, and samples after it must not be used.
        observed = series.loc[: y.index[-1]]
        try:
            _check_regular_index(observed.index[-len(y) - self.window_ - 2 :])
        except ValueError:
            # sktime has already moved the cutoff.
            self._set_cutoff_from_y(self._series)
            raise
        overlap = y.loc[: self._last_fitted_index]
        self._is_revised |= not overlap.equals(self._series.reindex(overlap.index))
        self._series = series
        if update_params and len(observed) > self.window_:
            n_new = len(observed.loc[self._last_fitted_index :]) - 1
            if n_new > 0 and can_update(self.forecaster_) and not self._is_revised:
                self.forecaster_.partial_fit(
                    *self._make_windows(observed.iloc[-n_new - self.window_ :])
                )
            else:
                self.forecaster_ = make_forecaster(self.forecaster).fit(
                    *self._make_windows(observed)
                )
            self._last_fitted_index = observed.index[-1]
            self._is_revised = False
        return self

    def _predict(self, fh: Any, X: Any = None) -> pd.Series:
        # sktime counts a horizon in units of the index, of which a sample may span several.
        latest_two = ForecastingHorizon(self._series.index[-2:], is_relative=False, freq=fh.freq)
        spacing = np.ptp(latest_two.to_relative(self.cutoff).to_numpy())
        steps, remainders = np.divmod(fh.to_relative(self.cutoff).to_numpy(), spacing)
        if remainders.any():
            raise ValueError(
                f"fh is between samples: the index has a step of {spacing}, and does not contain "
                f"{fh.to_absolute_index(self.cutoff)[remainders > 0][0]}. Use multiples of "
                f"{spacing}, or renumber the samples with reset_index(drop=True)."
            )
        latest = self._series.loc[: self.cutoff[0]].to_numpy(np.float64)[-self.window_ :]
        window = np.pad(latest, (self.window_ - len(latest), 0), mode="edge")
        path = forecast_ahead(self.forecaster_, window[None], int(steps.max()))[0]
        return pd.Series(path[steps - 1], fh.to_absolute_index(self.cutoff), name=self._name)

    def _make_windows(self, series: pd.Series) -> tuple[Any, Any]:
        return make_windows(series.to_numpy(np.float64), self.window_)

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return the parameter sets for sktime's ``check_estimator``."""
        return [
            {"forecaster": ARIMA((1, 0, 0)), "window": 3},
            {"forecaster": EMDForecaster(ARIMA((1, 0, 0)), n_imfs=1, combine="sum"), "window": 6},
        ]


def _check_regular_index(index: pd.Index) -> None:
    if len(index) < 3:
        return
    if isinstance(index, pd.DatetimeIndex):
        is_regular = pd.infer_freq(index) is not None
    else:
        is_regular = not np.diff(index.astype("int64"), 2).any()
    if not is_regular:
        raise ValueError(
            f"y.index is not evenly spaced between {index[0]} and {index[-1]}, and no window "
            "may span a gap. Fit to one contiguous segment, or use make_windows, which skips gaps."
        )
