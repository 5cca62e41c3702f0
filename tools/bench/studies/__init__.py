"""Measurements of changing shapes and of compilation. Each gives a few ratios.

A study has its `USUAL` sizes, its default number of `ROUNDS`, and `measure(plan, sizes)`, which
starts processes and compares them. Each process calls the study's `model(...)`, whose batches it
will cycle through, and then `step(model, library, ...)`.
"""
