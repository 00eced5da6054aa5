"""The S3 client: quick to refuse at the start, and patient once the bucket is known to answer."""

import errno
from functools import cache
from typing import Any

import s3fs
from botocore import exceptions
from fsspec.asyn import sync_wrapper

# With no cached listing, which would hide what others have written since, and no HEAD before each GET.
# botocore's own retries stop at a quota that all threads share, so s3fs makes them all.
OPTIONS = {"use_listings_cache": False, "max_concurrency": 1, "config_kwargs": {"retries": {"total_max_attempts": 1}}}
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class Patient(s3fs.S3FileSystem):
    """Every failure is an OSError that names the object, and only a missing key is a FileNotFoundError."""

    retries = 22
    """s3fs waits 0.1 s, then 1.7 times as long each time, up to 15 s: over 3 minutes in all."""
    read_timeout = 60

    async def _call_s3(self, method: str, *arguments: Any, **request: Any) -> Any:
        # Translated here, so that the retry loops which s3fs has further out do not multiply the wait.
        try:
            return await super()._call_s3(method, *arguments, **request)
        except (OSError, exceptions.BotoCoreError) as error:
            raise _translated(error, request) from error

    call_s3 = sync_wrapper(_call_s3)


class Hasty(Patient):
    retries = 3
    connect_timeout = 3
    read_timeout = 5


def client() -> Patient:
    return Patient(**OPTIONS)


@cache
def reach(url: str) -> None:
    """Raise at once if the endpoint, the bucket or the login is wrong."""
    hasty = Hasty(**OPTIONS)
    bucket, key, _ = hasty.split_path(url)
    hasty.call_s3("list_objects_v2", Bucket=bucket, Prefix=f"{key}/" if key else "", MaxKeys=1, **hasty.req_kw)


def _answer(error: BaseException | None) -> tuple[int, str]:
    """Return the status and the code with which the server refused, if it did."""
    if not isinstance(error, exceptions.ClientError):
        return 0, ""
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return status, error.response.get("Error", {}).get("Code", "")


def _will_pass(error: Exception) -> bool:
    status, code = _answer(error)
    is_unreachable = isinstance(error, exceptions.ConnectionError) and not isinstance(error, exceptions.SSLError)
    return is_unreachable or status in PASSING_STATUSES or code in ("RequestTimeout", "ConditionalRequestConflict")


def _translated(error: Exception, request: dict[str, Any]) -> OSError:
    status, code = _answer(error.__cause__)
    where = f"s3://{request.get('Bucket', '')}/{request.get('Key', request.get('Prefix', ''))}"
    cause = getattr(error, "strerror", None) or str(error)
    if status == 412:
        # s3fs raises FileExistsError only if the server names the condition that failed. SeaweedFS does not.
        if "IfNoneMatch" in request:
            return OSError(errno.EEXIST, "it is there already", where)
        return OSError(errno.ESTALE, "it was replaced while it was being read", where)
    if status == 507 or "Quota" in code:
        return OSError(errno.ENOSPC, f"the bucket is full: {cause}", where)
    if code == "NoSuchBucket":
        return OSError(errno.ENXIO, "there is no such bucket", where)
    numbers: dict[type, int] = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES}
    return OSError(numbers.get(type(error), errno.EIO), cause, where)


s3fs.set_custom_error_handler(_will_pass)
