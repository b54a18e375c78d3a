# R's influence measures, variance inflation and tests of the residuals.
source("tests/reference/common.R")

cases <- list(
  list(data = "stackloss", formula = "stack.loss ~ Air.Flow + Water.Temp + Acid.Conc."),
  list(data = "mtcars", formula = "mpg ~ wt * factor(cyl) + poly(hp, 2)"),
  list(data = "mtcars", formula = "mpg ~ wt + disp + factor(gear, sum)", weights = "hp"),
  list(data = "cars", formula = "dist ~ 0 + speed"),
  list(data = "trees", formula = "log(Volume) ~ log(Girth) + Height + offset(log(Height))"),
  list(data = "airquality", formula = "Ozone ~ Solar.R + Wind + Temp")
)

answer <- function(case) {
  data <- dataset(case$data)
  data$.w <- if (is.null(case$weights)) 1 else data[[case$weights]]
  m <- lm(our_formula(case$formula), data, weights = .w)
  # lmtest and car test unweighted fits with no offset, so give them the rows scaled by the root weights.
  x <- model.matrix(m)
  root <- sqrt(weights(m))
  offset <- if (is.null(m$offset)) 0 else m$offset
  y <- model.response(model.frame(m)) - offset
  scaled <- lm(I(root * y) ~ 0 + I(root * x))
  f <- fitted(m) - offset
  u <- residuals(scaled)
  plain <- is.null(case$weights) && is.null(m$offset) && attr(terms(m), "intercept")
  test <- function(t) c(t$statistic[[1]], t$p.value[[1]])
  n_r2 <- function(fit) c(length(u) * summary(fit)$r.squared, pchisq(length(u) * summary(fit)$r.squared, fit$rank - 1, lower.tail = FALSE))
  curve <- anova(scaled, lm(I(root * y) ~ 0 + I(root * cbind(x, f^2, f^3))))
  unweighted <- if (plain) lm(our_formula(case$formula), data)
  outlier <- car::outlierTest(m, cutoff = Inf, n.max = 1)
  shown <- unique(c(1:12, which.max(abs(rstudent(m))), which.max(hatvalues(m))))
  vif <- if (attr(terms(m), "intercept")) as.matrix(suppressMessages(car::vif(m)))
  c(case, list(
    rows = as.integer(names(u))[shown] - 1,
    influence = data.frame(
      fitted = fitted(m), residual = residuals(m), leverage = lm.influence(m)$hat, standardized = rstandard(m),
      studentized = rstudent(m), cooks_d = cooks.distance(m), dffits = dffits(m))[shown, ],
    dfbetas = dfbetas(m)[shown, , drop = FALSE],
    outlier = list(row = as.integer(names(outlier$rstudent)) - 1, t = outlier$rstudent[[1]],
                   p = min(1, outlier$bonf.p[[1]], na.rm = TRUE)),
    vif = if (!is.null(vif)) I(vif[, 1]),
    reset = if (plain) test(lmtest::resettest(unweighted)) else c(curve$F[2], curve$`Pr(>F)`[2]),
    breusch_pagan = if (plain) test(lmtest::bptest(unweighted)) else n_r2(lm(I(u^2) ~ x)),
    white = test(lmtest::bptest(scaled, ~ f + I(f^2), data = data.frame(f))),
    durbin_watson = lmtest::dwtest(scaled)$statistic[[1]],
    breusch_godfrey = test(lmtest::bgtest(scaled)),
    breusch_godfrey_4 = test(lmtest::bgtest(scaled, order = 4)),
    shapiro_wilk = test(shapiro.test(u))
  ))
}

write_reference(lapply(cases, answer), "diagnostics")
