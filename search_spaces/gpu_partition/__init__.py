"""How should one GPU be split between the estimators and other work?"""
