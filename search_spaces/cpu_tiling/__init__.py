"""How should one network be tiled for one CPU core?"""
