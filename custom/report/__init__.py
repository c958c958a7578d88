"""Write results for people and programs: JSON, CSV, HTML and DICOM."""
