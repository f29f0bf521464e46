"""Atomic file writes, and JSON documents that carry a format name, a format version and a checksum."""

import errno
import hashlib
import json
import os
import secrets
import stat
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from spr_runtime.errors import InputError

StrPath = str | os.PathLike[str]

RENAME_RETRY_DELAYS_SECONDS = (0.02, 0.1, 0.4)  # on Windows a virus scanner may hold a new file briefly


class FileLockedError(InputError):
    """Another program prevents the replacement of a file. The new content is at `reason.values["saved_path"]`."""


_deferred_errors: ContextVar[dict[Path, FileLockedError | None]] = ContextVar("deferred_errors")


@contextmanager
def collect_lock_errors() -> Iterator[list[FileLockedError]]:
    """Yield a list that receives the errors of the paths given to `defer_lock_error`, when the block ends."""
    errors: list[FileLockedError] = []
    token = _deferred_errors.set({})
    try:
        yield errors
    finally:
        errors.extend(filter(None, _deferred_errors.get().values()))
        _deferred_errors.reset(token)


def defer_lock_error(path: Path) -> None:
    """Within `collect_lock_errors`, do not raise if `path` is locked, so that a command writes its other outputs."""
    _deferred_errors.get({})[Path(os.path.realpath(path))] = None


def is_locked(path: Path) -> bool:
    """Return whether another program denies write access to the file `path`, as Excel does on Windows."""
    try:
        if path.is_file():
            path.open("r+b").close()
    except PermissionError:
        return os.access(path, os.R_OK | os.W_OK)
    return False


def escape_surrogates(text: str) -> str:
    """Return `text` with lone surrogates escaped, as in \\udcfc. File names that are not UTF-8 contain them."""
    return text.encode(errors="backslashreplace").decode()


def write_atomically(path: StrPath, content: bytes | str | Iterable[bytes]) -> None:
    """Write `content` (text as UTF-8, or a sequence of blocks) so that `path` has all of it or its former content.

    A symbolic link is kept, and its target is written. An existing file keeps its mode. If another program has locked
    the file, `content` is saved beside it and a `FileLockedError` names that file.
    """
    data = escape_surrogates(content).encode() if isinstance(content, str) else content
    blocks = [data] if isinstance(data, bytes) else data
    try:
        existing = _stat_if_exists(Path(path))
        if existing and not stat.S_ISREG(existing.st_mode):
            with Path(path).open("wb") as file:  # a pipe or a device must not be replaced
                file.writelines(blocks)
        else:
            _replace_file(Path(os.path.realpath(path)), blocks, existing)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}", "write_failed", path=str(path)) from error


def _stat_if_exists(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _replace_file(target: Path, blocks: Iterable[bytes], existing: os.stat_result | None) -> None:
    if existing and not os.access(target, os.W_OK):  # a rename would ignore the file's write protection
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    temporary = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        with temporary.open("xb") as file:
            if existing:
                _copy_permissions(temporary, existing)
            file.writelines(blocks)
            file.flush()
            os.fsync(file.fileno())
        if not _try_rename(temporary, target):
            _save_beside_locked_file(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def _try_rename(source: Path, target: Path) -> bool:
    for delay_seconds in (0, *RENAME_RETRY_DELAYS_SECONDS):
        time.sleep(delay_seconds)
        with suppress(PermissionError):
            source.replace(target)
            return True
    return False


def _save_beside_locked_file(temporary: Path, target: Path) -> None:
    candidates = (target.with_stem(f"{target.stem} ({number})") for number in count(2))
    saved_path = next(path for path in candidates if not os.path.lexists(path))
    temporary.rename(saved_path)
    text = f"cannot replace {target}, which may be open in another program; the result was saved as {saved_path.name}"
    error = FileLockedError(text, "file_locked", path=str(target), saved_path=str(saved_path))
    if target not in _deferred_errors.get({}):
        raise error
    _deferred_errors.get()[target] = error


def _copy_permissions(path: Path, source: os.stat_result) -> None:
    """Give `path` the group and mode of `source`, where the user and the file system permit it."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, -1, source.st_gid)
    with suppress(OSError):
        path.chmod(stat.S_IMODE(source.st_mode))


def is_same_file(first: StrPath, second: StrPath) -> bool:
    """Return whether two paths resolve to one file, through any link. The file need not exist."""
    try:
        return os.path.realpath(first) == os.path.realpath(second) or Path(first).samefile(second)
    except (OSError, ValueError):
        return False


def require_suffix(path: StrPath, suffixes: Sequence[str]) -> str:
    """Return the lower-case suffix of the output `path`. Raise `InputError` if it is not one of `suffixes`."""
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise InputError(
            f"cannot write {path}: the name must end in {' or '.join(suffixes)}",
            "unsupported_suffix",
            path=str(path),
            suffixes=list(suffixes),
        )
    return suffix


def create_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        text = f"cannot create the directory {directory}: {error.strerror}"
        raise InputError(text, "write_failed", path=str(directory)) from error


def describe_validation_error(error: ValidationError) -> str:
    """Return the location and the message of the first error in `error`."""
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")


def compute_checksum(content: dict[str, Any]) -> str:
    return _hash_text(json.dumps(content, sort_keys=True))


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _serialize_json(content: object) -> str:
    return json.dumps(content, indent=1) + "\n"


def read_format_version(
    content: Any, format_name: str, newest: int, source: str, error_type: type[InputError] = InputError
) -> int:
    """Return the format version of `content`. Raise unless it has `format_name` and a version up to `newest`."""
    if not isinstance(content, Mapping) or content.get("format") != format_name:
        text = f"{source} is not a file of the format {format_name}"
        raise error_type(text, "wrong_format", source=source, expected=format_name)
    version = content.get("format_version")
    if type(version) is not int or version < 1:
        text = f"{source} has the format version {version!r}, which no release wrote"
        raise error_type(text, "invalid_format_version", source=source, version=repr(version))
    if version > newest:
        text = f"{source} has the newer format version {version}, and this release reads {newest}: upgrade the package"
        raise error_type(text, "newer_format_version", source=source, version=version, newest=newest)
    return version


class StrictModel(BaseModel):
    """An immutable pydantic model that rejects unknown fields and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class VersionedDocument(StrictModel):
    """A model that is stored as JSON, and migrated from earlier format versions when it is read."""

    FORMAT: ClassVar[str]
    FORMAT_VERSION: ClassVar[int]
    ERROR_TYPE: ClassVar[type[InputError]] = InputError
    _stored_digest: str | None = None

    def to_json(self) -> str:
        content = {"format": self.FORMAT, "format_version": self.FORMAT_VERSION} | self.model_dump(mode="json")
        return _serialize_json(content | {"checksum": compute_checksum(content)})

    def save(self, path: StrPath) -> None:
        write_atomically(path, self.to_json())

    @property
    def digest(self) -> str:
        """The SHA-256 of the content as it was stored. A migration does not change it."""
        return self._stored_digest or _hash_text(self.to_json())

    @classmethod
    def migrate_content(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        """Convert `content` from the format `version` to `version + 1`."""
        raise NotImplementedError

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read the file at `path`. Raise an `ERROR_TYPE` that names the file and the cause."""
        if not isinstance(path, str | os.PathLike):
            text = f"expected the path of a file of the format {cls.FORMAT}, not {path!r}"
            raise cls.ERROR_TYPE(text, "not_a_path", value=repr(path))
        try:
            return cls.from_json(Path(path).read_bytes(), str(path))
        except OSError as error:
            raise cls.ERROR_TYPE(f"cannot read {path}: {error.strerror}", "read_failed", path=str(path)) from error

    @classmethod
    def from_json(cls, text: str | bytes, source: str) -> Self:
        """Parse the output of `to_json` from this or an earlier release. Error messages name it `source`."""

        def build_error(problem: str, code: str) -> InputError:
            return cls.ERROR_TYPE(f"{source} {problem}", code, source=source)

        try:
            content = json.loads(text)
            digest = _hash_text(_serialize_json(content))
        except (ValueError, RecursionError) as error:
            raise build_error(f"is damaged or is not JSON: {error}", "invalid_json") from error
        version = read_format_version(content, cls.FORMAT, cls.FORMAT_VERSION, source, cls.ERROR_TYPE)
        if content.pop("checksum", None) != compute_checksum(content):
            raise build_error("is damaged or was edited: its checksum does not match", "checksum_mismatch")
        del content["format"], content["format_version"]
        try:
            for older_version in range(version, cls.FORMAT_VERSION):
                content = cls.migrate_content(content, older_version)
            document = cls.model_validate(content)
        except ValidationError as error:
            raise build_error(f"is not valid: {describe_validation_error(error)}", "invalid_content") from error
        except (LookupError, TypeError, ValueError) as error:
            raise build_error(f"is not valid in its format version {version}: {error!r}", "invalid_content") from error
        if version != cls.FORMAT_VERSION:
            document._stored_digest = digest
        return document
