"""Calling function modules, over SOAP or a native RFC client."""
