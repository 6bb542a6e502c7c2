"""Which endpoint and credentials reach a bucket. `obstore` moves the files and `deltalake` commits: both need them."""

import os
import re
from dataclasses import field
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import obstore.store

from lakemark.errors import ConfigError, missing_extra
from lakemark.frozen import frozen
from lakemark.redaction import register_secret

_CLOUDS = {"s3": "aws", "s3a": "aws", "az": "azure", "abfs": "azure", "abfss": "azure", "gs": "google"}
#: Settings that mean the same on every machine, each with its variables. The libraries read the others, such as
#: the paths of token files, from the environment of the machine that they run on.
_SETTINGS = {
    "aws": {
        "aws_access_key_id": ["AWS_ACCESS_KEY_ID"],
        "aws_secret_access_key": ["AWS_SECRET_ACCESS_KEY"],
        "aws_session_token": ["AWS_SESSION_TOKEN"],
        "aws_region": ["AWS_REGION", "AWS_DEFAULT_REGION"],
        "aws_endpoint": ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"],
        "allow_http": ["AWS_ALLOW_HTTP"],
    },
    "azure": {
        "azure_storage_account_name": ["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"],
        "azure_storage_account_key": ["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"],
        "azure_storage_sas_key": ["AZURE_STORAGE_SAS_KEY", "AZURE_STORAGE_SAS_TOKEN"],
        "azure_storage_client_id": ["AZURE_CLIENT_ID"],
        "azure_storage_client_secret": ["AZURE_CLIENT_SECRET"],
        "azure_storage_tenant_id": ["AZURE_TENANT_ID"],
        "azure_storage_endpoint": ["AZURE_STORAGE_ENDPOINT"],
        "allow_http": ["AZURE_ALLOW_HTTP"],
    },
    "google": {
        "google_service_account_key": ["GOOGLE_SERVICE_ACCOUNT_KEY"],
        "allow_http": ["GOOGLE_ALLOW_HTTP"],
    },
}
_CONNECTION_STRING = {
    "AccountName": "azure_storage_account_name",
    "AccountKey": "azure_storage_account_key",
    "SharedAccessSignature": "azure_storage_sas_key",
    "BlobEndpoint": "azure_storage_endpoint",
}
_AWS_WITHOUT_KEYS = ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_", "AWS_SKIP_SIGNATURE")
_AWS_FILES = {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials", "AWS_CONFIG_FILE": "~/.aws/config"}
_RETRIES = {"max_retries": 6, "retry_timeout": timedelta(minutes=3)}


@frozen
class Access:
    cloud: str
    settings: dict[str, str] = field(repr=False)
    #: The AWS SDK finds the credentials: a profile's keys, its role or single sign-on.
    uses_profile: bool = False

    def connect(self, url: str, timeout: timedelta) -> obstore.store.ObjectStore:
        self.hide_secrets()
        settings: dict[str, Any] = dict(self.settings)
        client = {"timeout": timeout, "allow_http": _is_true(settings.pop("allow_http", ""))}
        options: dict[str, Any] = {"config": settings, "client_options": client, "retry_config": _RETRIES}
        if self.uses_profile:
            options["credential_provider"] = _profile_credentials()
        return obstore.store.from_url(url, **options)

    def delta_options(self) -> dict[str, str]:
        return self.settings | ({"AWS_FORCE_CREDENTIAL_LOAD": "true"} if self.uses_profile else {})

    def hide_secrets(self) -> None:
        for name, value in self.settings.items():
            if name.endswith(("_key", "_token", "_secret")):
                register_secret(value)
            if signature := re.search(r"\bsig=([^&]+)", value):
                register_secret(signature[1])


def access_to(location: str) -> Access:
    scheme, _, rest = location.partition("://")
    cloud = _CLOUDS.get(scheme)
    if cloud is None or not re.fullmatch(r"[\w.-]+(@[\w.-]+)?(/[^?#]*)?", rest):
        # The rest is not shown, since it may hold a key or a signature.
        raise ConfigError(
            f"The address that begins with `{scheme[:20]}://` is not that of an object store's folder.",
            "Write s3://bucket/folder, az://container/folder or gs://bucket/folder, and put credentials in the "
            "environment. A local folder is a plain path.",
        )
    settings = {
        name: value
        for name, variables in _SETTINGS[cloud].items()
        if (value := next(filter(None, map(os.environ.get, variables)), None))
    }
    if cloud == "azure":
        pairs = re.findall(r"(\w+)=([^;]+)", os.environ.get("AZURE_STORAGE_CONNECTION_STRING", ""))
        settings = {
            _CONNECTION_STRING[name]: value for name, value in pairs if name in _CONNECTION_STRING
        } | settings
    return _aws_access(settings) if cloud == "aws" else Access(cloud, settings)


def _aws_access(settings: dict[str, str]) -> Access:
    has_identity = "aws_access_key_id" in settings or any(
        name.startswith(_AWS_WITHOUT_KEYS) for name in os.environ
    )
    uses_profile = not has_identity and _has_profile()
    if uses_profile:
        settings = {"aws_region": _profile_credentials().config.get("region", "us-east-1")} | settings
    elif not has_identity and _is_true(os.environ.get("AWS_EC2_METADATA_DISABLED", "")):
        # obstore would ask the metadata service all the same.
        raise ConfigError(
            "There are no credentials for S3.",
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.",
        )
    # Commits rest on conditional puts, whatever the environment has been told for other programs.
    return Access("aws", {"aws_region": "us-east-1", **settings, "aws_conditional_put": "etag"}, uses_profile)


def _has_profile() -> bool:
    credentials, config = (
        Path(os.environ.get(name, usual)).expanduser() for name, usual in _AWS_FILES.items()
    )
    # A config file alone often holds just a region, on a machine that has a role.
    return bool(
        os.environ.get("AWS_PROFILE") or credentials.exists() or (config.exists() and find_spec("boto3"))
    )


def _profile_credentials() -> Any:
    if not find_spec("boto3"):
        raise missing_extra("Using an AWS profile", "aws")
    from botocore.exceptions import BotoCoreError
    from obstore.auth.boto3 import Boto3CredentialProvider

    try:
        # botocore renews credentials ten minutes before they expire, so those it hands out last that long.
        return Boto3CredentialProvider(ttl=timedelta(minutes=9))
    except (BotoCoreError, ValueError) as error:
        # A parser's message could quote the file.
        cause = error if type(error).__name__ == "ProfileNotFound" else type(error).__name__
        raise ConfigError(
            f"The AWS profile gives no credentials: {cause}.", "Check it with `aws sts get-caller-identity`."
        ) from None


def _is_true(text: str) -> bool:
    return text.lower() in ("1", "true", "yes", "on")
