"""Views of a `Report` for people and programs: JSON, CSV, HTML and DICOM."""
