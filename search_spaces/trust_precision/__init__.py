"""How cheap can a second accelerator be while faults are still corrected?"""
