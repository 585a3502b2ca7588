"""Uploaded datasets, in a folder or an object store."""

import sqlite3
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from obstore.exceptions import BaseError

from normtrace_service.errors import SettingsError
from normtrace_service.settings import Settings
from normtrace_service.store.bucket import Bucket, headline
from normtrace_service.store.folder import Folder
from normtrace_service.store.objects import Objects


def connect(settings: Settings) -> Objects:
    location = settings.store
    if location.startswith("file://"):
        location = url2pathname(urlsplit(location).path)
    try:
        return Bucket(settings) if "://" in location else Folder(Path(location).expanduser())
    except (BaseError, OSError, ValueError, sqlite3.Error) as error:
        raise SettingsError(f"NORMTRACE_STORE cannot be opened: {headline(error)}") from None
