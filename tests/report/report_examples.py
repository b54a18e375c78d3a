"""Facts for the report tests, computed with NumPy alone."""

import numpy as np

from leastwise.core import distributions
from leastwise.report.summary import Estimates, SummaryFacts

AWKWARD = [
    "<b>bold</b>",
    "$x$",
    "[red]",
    "a|b",
    "_a_ *b* `c`",
    "back\\slash\\",
    "50% & #1 {x} ~y^2",
    "&amp;",
    '"q" --- =1+1',
    "*star",
    "(paren)",
    "体重キロ",
    "βσ² − Δ é Ñ ß",
    "Привет",
    "e\u0301a\u0328",
]
CONTROL = "bell\a\x1b[31m\nnext\t\u202e"


def estimates(names, estimate, std_error, df=30):
    estimate, std_error = np.asarray(estimate, float), np.asarray(std_error, float)
    half = distributions.t_quantile(0.975, df) * std_error
    return Estimates(
        names=names,
        estimate=estimate,
        std_error=std_error,
        conf_low=estimate - half,
        conf_high=estimate + half,
        statistic=estimate / std_error,
        log10_p=distributions.t_log10_p(estimate / std_error, df),
    )


def least_squares(response, y, columns):
    y = np.asarray(y, float)
    x = np.column_stack([np.ones(len(y)), *columns.values()])
    (n, p), inverse = x.shape, np.linalg.pinv(x)
    rss = np.sum((y - x @ (inverse @ y)) ** 2)
    loglik, r2 = -n / 2 * (np.log(2 * np.pi * rss / n) + 1), 1 - rss / (n * y.var())
    f = r2 / (p - 1) / (1 - r2) * (n - p)
    errors = np.sqrt(rss / (n - p) * (inverse**2).sum(axis=1))
    return SummaryFacts(
        formula=f"{response} ~ {' + '.join(columns)}",
        response=response,
        coefficients=estimates(["Intercept", *columns], inverse @ y, errors, n - p),
        n=n,
        df=n - p,
        df_resid=n - p,
        rss=rss,
        sigma2=rss / (n - p),
        sigma2_ml=rss / n,
        loglik=loglik,
        aic=2 * (p + 1) - 2 * loglik,
        bic=np.log(n) * (p + 1) - 2 * loglik,
        r2=r2,
        adj_r2=1 - (1 - r2) * (n - 1) / (n - p),
        f_stat=f,
        f_df=(p - 1, n - p),
        f_log10_p=distributions.f_log10_p(f, p - 1, n - p),
        digits=15.4,
    )


def advertising():
    return least_squares("sales", [1, 1, 2, 2, 4], {"advertising": [1, 2, 3, 4, 5]})


def with_terms(names, estimate, std_error):
    coefficients = estimates(names, estimate, std_error)
    return SummaryFacts(formula="y ~ .", response="y", coefficients=coefficients, n=1200, df=30)
