"""Watermark in, selection and next watermark out. An increment knows no source."""
