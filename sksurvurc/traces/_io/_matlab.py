"""Reader of MATLAB files: numeric variables and the numeric fields of structs."""

import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sksurvurc._extras import require_extra
from sksurvurc._warnings import suppress_thread_warnings
from sksurvurc.traces._io._formats import convert_parser_errors, split_array
from sksurvurc.traces._io._table import Columns, check_size

_HEADER_BYTES = 128
_COMPRESSED_TAG = 15
_NUMERIC_CLASSES = (b"double", b"single", b"int", b"uint")


def read_matlab(path: Path) -> Columns:
    from scipy.io.matlab import loadmat, matfile_version

    with path.open("rb") as file, convert_parser_errors("MATLAB"):
        version, _ = matfile_version(file)
        if version == 2:
            arrays = _read_hdf5(file)
        else:
            check_size(value_count=sum(_read_variable_sizes(file)) / 8 if version else 0)
            # SciPy gives all MATLAB objects, such as strings, the same name, and warns about that.
            with suppress_thread_warnings():
                arrays = dict(_flatten_structs(loadmat(file, simplify_cells=True)))
    check_size(value_count=sum(array.size for array in arrays.values()))
    # A field needs its struct's prefix only if its name is not unique.
    names = {key: key.rpartition(".")[2] for key in arrays}
    counts = Counter(names.values())
    names = {key: name if counts[name] == 1 else key for key, name in names.items()}
    return [column for key, array in arrays.items() for column in split_array(array, names[key])]


def _read_variable_sizes(file: BinaryIO) -> Iterator[int]:
    """Yield each variable's decompressed size. SciPy's whosmat fails on objects and structs."""
    file.seek(_HEADER_BYTES - 2)
    tag = struct.Struct("<II" if file.read(2) == b"IM" else ">II")
    while tag_bytes := file.read(tag.size):
        data_type, byte_count = tag.unpack(tag_bytes)
        end = file.tell() + byte_count
        if data_type == _COMPRESSED_TAG:
            _, byte_count = tag.unpack(zlib.decompressobj().decompress(file.read(1024), tag.size))
        yield byte_count
        file.seek(end)
    file.seek(0)


def _flatten_structs(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each numeric array with its dotted name. Scalars, such as a rate, are skipped."""
    for name, value in variables.items():
        if name.startswith("__"):
            continue
        if isinstance(value, dict):
            yield from _flatten_structs(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.kind in "fiuc" and value.size > 1:
            yield prefix + name, value


def _read_hdf5(file: BinaryIO) -> dict[str, Any]:
    """Read version 7.3: HDF5, with a group for each struct and each array transposed."""
    require_extra("matlab", "Reading MATLAB 7.3")
    import h5py

    datasets = {}

    def collect_dataset(name: str, item: Any) -> None:
        is_numeric = np.bytes_(item.attrs.get("MATLAB_class", "")).startswith(_NUMERIC_CLASSES)
        # An empty array is stored as its shape. The contents of cells and objects are under "#".
        is_variable = "MATLAB_empty" not in item.attrs and not name.startswith("#")
        if isinstance(item, h5py.Dataset) and is_numeric and is_variable and item.size > 1:
            datasets[name.replace("/", ".")] = item

    with h5py.File(file) as root:
        root.visititems(collect_dataset)
        check_size(value_count=sum(item.size for item in datasets.values()))
        arrays = {name: item[()].T for name, item in datasets.items()}
    return {name: z["real"] + 1j * z["imag"] if z.dtype.names else z for name, z in arrays.items()}
