"""Fit the cases that tests/reference/comparison.R describes."""

import polars as pl
from support import dataset

import leastwise as lw


def data_of(case):
    data = dataset(case["data"])
    if "without" in case:
        a, a_level, b, b_level = case["without"]
        data = data.filter(~((pl.col(a) == a_level) & (pl.col(b) == b_level)))
    return data


def fit_of(case, **options):
    return lw.fit(case["formula"], data_of(case), weights=case.get("weights"), **options)


def label(case):
    return case["formula"]


def expanded(data, counts):
    return data.select(pl.all().gather(pl.int_range(pl.len()).repeat_by(counts).explode()))


def numbers(table):
    return table.select(pl.selectors.numeric()).to_numpy()
