"""The validated options of ``allocate``."""

from dataclasses import dataclass

_SPACINGS_KHZ = (15, 30, 60, 120, 480, 960)
_SYMBOLS_PER_SLOT = 14


@dataclass(frozen=True)
class NRSlot:
    """A slot or mini-slot of 5G NR."""

    mcs_table: int = 3
    symbols: int = 4
    max_prbs: int = 273
    spacing_khz: int = 30

    def __post_init__(self) -> None:
        if self.spacing_khz not in _SPACINGS_KHZ:
            choices = ", ".join(map(str, _SPACINGS_KHZ))
            raise ValueError(f"--scs must be one of {choices}; got {self.spacing_khz}.")
        if not 1 <= self.symbols <= _SYMBOLS_PER_SLOT:
            raise ValueError(f"--symbols must be from 1 to 14; got {self.symbols}.")

    @property
    def duration_ms(self) -> float:
        """At 15 kHz, 14 symbols last one millisecond."""
        return self.symbols / _SYMBOLS_PER_SLOT * 15 / self.spacing_khz


@dataclass(frozen=True, kw_only=True)
class AllocateOptions:
    """The quantity in the file, and the link's parameters."""

    holds: str | None
    signal_dbm: float | None
    noise_dbm: float | None
    payload_bits: int
    target_error: float
    max_channel_uses: int | None
    feedback_delay: int
    max_attempts: int
    window: int | None
    nr: bool
    nr_slot: NRSlot

    def __post_init__(self) -> None:
        if self.nr and not self.is_sinr:
            raise ValueError("--nr requires --holds sinr or --holds cqi.")
        if not self.nr and self.nr_slot != NRSlot(self.tables.get("cqi_table", NRSlot.mcs_table)):
            raise ValueError("--mcs-table, --symbols, --max-prbs and --scs require --nr.")
        if self.is_sinr and (self.signal_dbm, self.noise_dbm) != (None, None):
            raise ValueError(f"--signal and --noise are not allowed with --holds {self.holds}.")

    @property
    def is_sinr(self) -> bool:
        return self.holds in ("sinr", "cqi")

    @property
    def quantity(self) -> str:
        """The quantity of the levels, after any conversion from CQI."""
        return "sinr" if self.is_sinr else "interference"

    @property
    def tables(self) -> dict[str, int]:
        """The number of each table of TS 38.214 that the results depend on, by JSON key."""
        is_used = {"mcs_table": self.nr, "cqi_table": self.nr or self.holds == "cqi"}
        return {key: self.nr_slot.mcs_table for key in is_used if is_used[key]}

    def describe_tables(self) -> str:
        """Return a sentence that names the `tables`, or an empty string if there are none."""
        names = [f"{key[:3].upper()} table {number}" for key, number in self.tables.items()]
        return f"Using {' and '.join(names)} of TS 38.214 (--mcs-table)." if names else ""
