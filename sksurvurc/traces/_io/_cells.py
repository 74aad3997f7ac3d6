"""Parsing and classification of single cells and headers."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

MISSING_SPELLINGS = ("", "-", "--", "nan", "na", "n/a", "#n/a", "null", "none")
CELL_UNIT = "db[mw]?|m?w|[mun]?s"
NUMBER = re.compile(rf"(?i)[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|inf)( ?({CELL_UNIT}))?")
#: MAC, IPv6 and IPv4.
ADDRESS = re.compile(
    r"(?i)[\da-f]{2}([:-][\da-f]{2}){5,}|(?=.*::|(.*:){7})[\da-f:]+|\d{1,3}(\.\d{1,3}){3}([:/]\d+)?"
)
_DATETIME = re.compile(
    r"(?i)\d:\d\d|^\[?(\d+([-./])\d+\2\d|\d+[- ][a-z]{3,9}[- ]\d|\d{8}_\d{6}]?$)"
)
_UNIT_SUFFIX = re.compile(rf"(?i)\d\s?({CELL_UNIT})$")
TIME_UNIT_SPELLINGS = {
    "h": "h|hours?",
    "min": "mins?|minutes?",
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "[uµμ]s|usecs?|micros|microseconds?",
    "ns": "ns|nsecs?|nanos|nanoseconds?",
}

# The patterns below apply to the output of `normalize_header`.
TIME_HEADER = re.compile(
    r"\b(t|times?|timestamp|datetime|date|elapsed|epoch|seconds|ts|unix|unixtime|utc|millis)\b"
)
DECIBEL_HEADER = re.compile(r"\b(db|dbm)\b")
NON_DBM_HEADER = re.compile(r"\b(dbw|mw|w|watts?|lin|linear)\b")
SNR_HEADER = re.compile(r"\b(snr|sinr|snir|cinr)\b")
RECEIVED_POWER_HEADER = re.compile(r"\b(rss|rssi|rsrp)\b")
# "node" and "src_node_id" identify a node, but "node_speed" does not.
_ID_SUFFIX = " ?(id|eui|addr|address|name|no|num|number|idx|index)?$"
DEVICE_HEADER = re.compile(
    r"\b(^id|addr|address|anchor|beacon|dest|destination|dev|device|dst|gateway|gw|imei|imsi|link"
    "|mac|mote|node|peer|receiver|c?rnti|sender|sensor|source|src|sta|station|tag|transmitter|ue"
    f"|user|uuid|[rt]x(?= ?id)){_ID_SUFFIX}"
)
BASE_STATION_HEADER = re.compile(rf"\b(ap|b?ssid|cell|cid|[eg]nb|[eg]nodeb|pci){_ID_SUFFIX}")
#: A handover changes the cell, gateway or address of a link, but never these.
TERMINAL_HEADER = re.compile(
    r"(ue|imsi|imei|device|receiver|user|dev(?= ?(id|eui))) ?(id|eui|name)?"
)
#: Metrics and counters that vary within one link.
LINK_METRIC_HEADER = re.compile(
    r"\b(mcs|cqi|ri|rank|mod|modulation|qm|tbs|sf|dr|rate|b(it)?rate|datarate|throughput|bytes|seq"
    "|samples|bler|ber|per|crc|n?ack|ok|errors?|retries|retx|lost|success|connected|state|status"
    r"|los|quality|lqi|bars|power|rss|rssi|rsrp|rsrq|snr|sinr|db|dbm|slot|subframe|symbol|harq)\b"
)


def parse_number(cell: str, unit: str, decimal: str, missing_words: Iterable[str]) -> float | None:
    """Parse a cell that may end in `unit`. Return NaN if it is missing, and None if invalid."""
    cell = cell.strip().lower().replace("\N{MINUS SIGN}", "-")
    if cell in MISSING_SPELLINGS or cell in map(str.lower, missing_words):
        return math.nan
    # float() ignores underscores, and would read a thousands point as the decimal separator.
    if "_" in cell or (decimal == "," and "." in cell):
        return None
    try:
        return float(cell.removesuffix(unit).replace(decimal, "."))
    except ValueError:
        return None


def find_cell_unit(cell: str) -> str:
    """Return the lowercase unit of a cell such as ``-80 dBm``, or an empty string."""
    return match[1].lower() if (match := _UNIT_SUFFIX.search(cell)) else ""


@lru_cache(maxsize=4096)
def classify_cell(cell: str) -> str:
    """Return the cell's type: "number", "datetime", "text" or "missing"."""
    if cell.lower() in MISSING_SPELLINGS:
        return "missing"
    if NUMBER.fullmatch(cell):
        return "number"
    return "datetime" if _DATETIME.search(cell) and not ADDRESS.fullmatch(cell) else "text"


def classify_column(cells: Iterable[str]) -> str:
    """Return the most common type among the cells that are not missing."""
    counts = Counter(cell_type for cell_type in map(classify_cell, cells) if cell_type != "missing")
    return counts.most_common(1)[0][0] if counts else "missing"


def normalize_header(header: str) -> str:
    """Return lowercase words and single spaces: ``TimeMs`` and ``time (ms)`` give ``time ms``."""
    header = re.sub(r"dB[mW]?|mW", lambda unit: f" {unit[0].lower()}", header)
    header = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    return " ".join(re.findall(r"[^\W\d_]+", header.lower()))


def find_time_unit(header: str) -> str | None:
    units = TIME_UNIT_SPELLINGS.items()
    return next((unit for unit, pattern in units if re.search(rf"\b({pattern})\b", header)), None)
