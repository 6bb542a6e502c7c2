"""The HTTP client for an SAP system, which SOAP and OData share."""

from lakemark.config.sources import SapConfig
from lakemark.sources.http import HttpClient


def client_for(config: SapConfig) -> HttpClient:
    password = config.password.get_secret_value() if config.password else ""
    return HttpClient(
        config.url or "",
        system="SAP",
        basic=(config.user, password) if config.user else None,
        params={"sap-client": config.client} if config.client else None,
    )
