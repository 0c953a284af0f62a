"""The files that samplers write: netCDF, Stan's CSV, CODA, and plain tables."""

import io
import os
import re
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from rootstar.draws.read.containers import from_container, from_frame, numbers
from rootstar.draws.read.sample import Draws, bracketed, from_columns, joined
from rootstar.errors import InputError, RootstarError, import_extra

_CODA_SUFFIXES = (".txt", ".out", ".ind")


def read_files(names: Sequence[str | os.PathLike[str]]) -> Draws:
    """Each file is a run. A CODA index stands for the chain files beside it, unless they are listed too."""
    paths = [Path(name).expanduser() for name in names]
    for path in paths:
        if not path.is_file():
            raise InputError(f"There is no file {str(path)!r}. For several files, pass a list of them.")
    try:
        if all(path.suffix.lower() in _CODA_SUFFIXES for path in paths):
            return _read_coda(paths)
        return joined([_read_file(path) for path in paths])
    except RootstarError:
        raise
    except (OSError, ValueError, BadZipFile) as error:
        raise InputError(f"Cannot read draws from {', '.join(map(str, paths))}: {error}") from error


def _read_file(path: Path) -> Draws:
    match path.suffix.lower():
        case ".nc" | ".netcdf" | ".nc4":
            import_extra("h5netcdf", "draws")
            with import_extra("xarray", "draws").open_datatree(path, engine="h5netcdf") as tree:
                return from_container(tree)
        case ".npz":
            with np.load(path) as arrays:
                return from_container(dict(arrays))
        case ".csv":
            text = path.read_text(encoding="utf-8-sig")
            return _read_stan(text, path) if "# stan_version" in text else _read_table(text, path)
    raise InputError(
        f"Cannot tell the format of {path.name!r}. Draws are read from netCDF (.nc), Stan or plain CSV (.csv), "
        "CODA (the index, .txt or .ind) and NumPy (.npz) files."
    )


def _read_table(text: str, path: Path) -> Draws:
    frame = pd.read_csv(io.StringIO(text), skipinitialspace=True)
    if re.search("[;\t]", str(frame.columns[0])):
        raise InputError(f"{path.name} separates its columns with semicolons or tabs. Save it with commas.")
    return from_frame(frame)


def _read_stan(text: str, path: Path) -> Draws:
    """CmdStan writes `num_warmup = 1000` in its heading, and RStan `warmup=1000`."""
    settings = dict(re.findall(r"^#\s*(?:num_)?(method|save_warmup|warmup|thin) ?= ?(\w+)", text, re.MULTILINE))
    if settings.get("method", "sample") not in ("sample", "sampling"):
        raise InputError(f"{path.name} comes from Stan's {settings['method']} method. Pass the output of sample.")
    frame = pd.read_csv(io.StringIO(text), comment="#")
    if settings.get("save_warmup") in ("1", "true"):
        frame = frame.iloc[-(-int(settings["warmup"]) // int(settings.get("thin", 1))) :]
    return from_frame(frame.rename(columns=bracketed))


def _read_coda(paths: list[Path]) -> Draws:
    indexes = [path for path in paths if "index" in path.stem.lower() or path.suffix.lower() == ".ind"]
    chains = [path for path in paths if path not in indexes]
    if not indexes or (chains and len(indexes) > 1):
        raise InputError("CODA output is read through its index: pass CODAindex.txt, alone or with its chain files.")
    return joined([_read_coda_chain(index, chain) for index in indexes for chain in chains or _chains_beside(index)])


def _chains_beside(index: Path) -> list[Path]:
    if index.suffix.lower() == ".ind":
        pattern = re.escape(index.stem) + r"\d*\.out"
    else:
        pattern = r"chain\d+".join(map(re.escape, re.split("(?i)index", index.name)))
    chains = [path for path in index.parent.iterdir() if re.fullmatch(pattern, path.name, re.IGNORECASE)]
    if not chains:
        raise InputError(f"Found no chain files beside {index.name}. Pass a list of the index and its chain files.")
    return sorted(chains, key=lambda path: (len(path.name), path.name))


def _read_coda_chain(index: Path, chain: Path) -> Draws:
    ranges = pd.read_csv(index, sep=r"\s+", names=["name", "first", "last"], keep_default_na=False)
    rows = numbers(pd.read_csv(chain, sep=r"\s+", names=["iteration", "value"]), chain.name)
    parts = {str(name): rows[int(first) - 1 : int(last)] for name, first, last in ranges.itertuples(index=False)}
    iterations = next(iter(parts.values()), rows)[:, 0]
    if len(rows) != ranges["last"].max() or not all(np.array_equal(x[:, 0], iterations) for x in parts.values()):
        raise InputError(
            f"{chain.name} does not hold every variable of {index.name} at the same iterations. It may be cut short, "
            "or the monitors may differ in their start or thinning."
        )
    return from_columns({name: part[:, 1] for name, part in parts.items()}, np.zeros(len(iterations), int))
