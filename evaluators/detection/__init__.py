"""YOLO detectors in reduced precision, with faults: formats, graphs, their executor and footage."""
