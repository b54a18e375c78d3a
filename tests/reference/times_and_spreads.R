# AR(1) at times with no two adjacent, the median's standard errors under unequal spread, and open censoring limits.
source("tests/reference/common.R")
suppressMessages({library(nlme); library(survival); library(quantreg)})

# gls finds the peak nearest its start, so it gets several.
series <- function(seed, rho, gaps) {
  set.seed(seed)
  t <- cumsum(sample(gaps, 50, replace = TRUE))
  d <- data.frame(t = t, y = round(as.numeric(arima.sim(list(ar = rho), max(t)))[t], 2))
  fits <- lapply(c(-0.95, -0.7, -0.3, 0.3, 0.7, 0.95), function(start) gls(y ~ t, d, corAR1(start, form = ~ t), method = "ML",
    control = glsControl(tolerance = 1e-12, msTol = 1e-14, msMaxIter = 500, apVar = FALSE)))
  logliks <- sapply(fits, logLik)
  best <- fits[[which.max(logliks)]]
  list(data = d, loglik = max(logliks), lowest_peak = min(logliks), coef = unname(coef(best)), se = unname(sqrt(diag(vcov(best)))),
       rho = unname(coef(best$modelStruct$corStruct, unconstrained = FALSE)))
}
all_series <- list(series(1, -0.8, 2:3), series(2, 0.8, 2:3), series(3, -0.9, c(3, 5, 8)), series(4, -0.97, c(14, 15, 21)),
                   series(5, -0.8, c(1, rep(2, 12))), series(6, -0.9, c(1, rep(4, 8), rep(10, 8))))

spread <- function(data, formula) {
  fit <- suppressWarnings(rq(as.formula(formula), data = dataset(data)))
  set.seed(1)
  se <- function(kind, ...) unname(suppressWarnings(summary(fit, se = kind, ...))$coefficients[, 2])
  list(data = data, formula = formula, iid = se("iid"), nid = se("nid"), ker = se("ker"), boot = se("boot", R = 2000))
}
spreads <- list(spread("engel", "foodexp ~ income"), spread("ChickWeight", "weight ~ Time"))

chicks <- dataset("ChickWeight")
seen <- chicks$Chick %% 3 != 0
fit <- survreg(Surv(weight, seen) ~ Time, chicks, dist = "gaussian", control = survreg.control(rel.tolerance = 1e-13))
open_limits <- list(coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))[1:2]), loglik = fit$loglik[2])

write_reference(list(series = all_series, spreads = spreads, open_limits = open_limits), "times_and_spreads")
