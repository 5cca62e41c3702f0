"""What kind of data a path holds."""

import re
import zipfile
from pathlib import Path

from ngraph.data.dataset import DataError
from ngraph.data.files import members

IMAGE_SUFFIXES = re.compile(r"\.(jpe?g?|jfif|png|bmp|gif|tiff?|webp|avif|p[bgnp]m)", re.IGNORECASE)
# What is not read: its name, its suffixes, and its first bytes if they tell.
_OTHERS = [
    ("an old or encrypted Excel workbook", "xls", rb"\xd0\xcf\x11\xe0"),
    ("a binary Excel workbook", "xlsb", None),
    ("an OpenDocument workbook", "ods", rb"PK.{28}mimetypeapplication/vnd.oasis"),
    ("a Numbers workbook", "numbers", None),
    ("a Feather or Arrow file", "feather|arrow", rb"ARROW1\0|FEA1\0"),
    ("an ORC file", "orc", None),
    ("an Avro file", "avro", rb"Obj\x01"),
    ("an SQLite database", "sqlite3?", rb"SQLite format 3"),
    ("a DuckDB database", "duckdb", None),
    ("an Access database", "mdb|accdb", None),
    ("a dBase table", "dbf", None),
    ("an HDF5 file", "h5|hdf5?", rb"\x89HDF"),
    ("a NetCDF file", "nc", None),
    ("a single NumPy array (.npy)", "npy", rb"\x93NUMPY"),
    ("a pickle", "pkl|pickle|joblib", rb"\x80[\x04\x05]\x95"),
    ("a MATLAB file", "mat", None),
    ("an R data file", "rds|rda|rdata", None),
    ("an SPSS file", "z?sav", rb"\$FL[23]@"),
    ("a Stata file", "dta", rb"<stata_dta>"),
    ("a SAS file", "sas7bdat|xpt", None),
    ("an ARFF file", "arff", None),
    ("a PDF document", "pdf", rb"%PDF-"),
    ("a Word document", "docx?", None),
    ("a tar archive", r"tar|tgz", rb".{257}ustar"),
    ("a 7z or RAR archive", "7z|rar", rb"7z\xbc\xaf|Rar!\x1a"),
    ("an LZ4 file", "lz4", rb"\x04\x22\x4d\x18"),
    ("a HEIF image", "hei[cf]", None),
]
# These are text too, so only a reader of tables refuses them.
_MARKUP = [
    ("an HTML page", "html?", rb"\s*<(!doctype html|html)"),
    ("an XML file", "xml", rb"<\?xml"),
]


def refusal(path: Path, name: str) -> DataError:
    return DataError(
        f"{path}: {name}, which ngraph does not read; give CSV, Parquet, JSON Lines, .xlsx, "
        ".npz, or a folder of images or IDX files"
    )


def suffix_of(path: Path) -> str:
    """In lower case, without its point and any compression's."""
    return Path(re.sub(r"\.(gz|bz2|xz|zst|zip)$", "", path.name.lower())).suffix[1:]


def _zip_kind(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            names = members(archive)
    except zipfile.BadZipFile:
        raise DataError(f"{path}: truncated or damaged: its zip archive has no index") from None
    if "xl/workbook.xml" in names:
        return "xlsx"
    if all(name.endswith(".npy") for name in names):
        return "npz"
    if len(names) > 1:
        raise DataError(f"{path}: a zip archive of {len(names):,} files; unpack it first")
    return "text"


def _is_idx(path: Path) -> bool:
    pattern = r"(train|t10k|test)[-_](images|labels)([-_.]idx\d[-_.]\w+)?(\.gz)?$"
    found = re.search(pattern, path.name.lower())
    return bool(found and (found[3] or path.is_file()))


def kind_of(path: Path, is_table: bool = True) -> str:
    """One of idx, images, npz, parquet, xlsx and text."""
    try:
        if path.is_dir():
            return "idx" if any(map(_is_idx, path.iterdir())) else "images"
        # A pipe can be read only once.
        if path.exists() and not path.is_file():
            return "text"
        with path.open("rb") as file:
            start = file.read(512)
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None
    if path.suffix.lower() == ".npz":
        return "npz"
    if re.match(rb"PAR1[\x15\x19]", start):
        return "parquet"
    for name, suffixes, magic in _OTHERS + _MARKUP * is_table:
        if re.fullmatch(suffixes, suffix_of(path)) or (magic and re.match(b"(?is)" + magic, start)):
            raise refusal(path, name)
    if start.startswith(b"PK\x03\x04"):
        return _zip_kind(path)
    if IMAGE_SUFFIXES.fullmatch(path.suffix):
        return "images"
    return "idx" if "-ubyte" in path.name else "text"
