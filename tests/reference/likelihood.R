# Likelihoods, linear hypotheses, restricted fits and the delta method.
source("tests/reference/common.R")
suppressMessages({library(car); library(sandwich); library(lmtest)})

cars <- dataset("mtcars")

# The profile interval, by refitting with the coefficient held in an offset.
profile_ends <- function(model, column) {
  X <- model.matrix(model); y <- model.response(model.frame(model))
  w <- if (is.null(weights(model))) rep(1, length(y)) else weights(model)
  spare <- function(b) {
    held <- lm(y ~ 0 + X[, -column], offset = b * X[, column], weights = w)
    2 * c(logLik(model) - logLik(held)) - qchisq(0.95, 1)
  }
  b <- coef(model)[[column]]; s <- sqrt(vcov(model)[column, column])
  c(uniroot(spare, c(b - 9 * s, b), tol = 1e-13)$root, uniroot(spare, c(b, b + 9 * s), tol = 1e-13)$root)
}

case <- function(data, formula, text, matrix, rhs, weights = NULL, cluster) {
  frame <- dataset(data)
  frame$w <- if (is.null(weights)) 1 else frame[[weights]]
  model <- lm(our_formula(formula), frame, weights = w)
  groups <- frame[rownames(model.frame(model)), cluster]
  row <- function(...) unlist(linearHypothesis(model, matrix, rhs, ...)[2, ])
  plain <- row(); robust <- row(vcov. = vcovHC(model, "HC3"))
  list(
    data = data, formula = formula, weights = weights, cluster = cluster, text = I(text), matrix = matrix, rhs = I(rhs),
    reml = c(logLik(model, REML = TRUE)), confint = unname(confint(model)), profile = profile_ends(model, 2),
    sigma = sqrt(deviance(model) / qchisq(c(0.975, 0.025), df.residual(model))),
    f = unname(plain[c("F", "Pr(>F)")]), rss = deviance(model) + plain[["Sum of Sq"]],
    hc3 = unname(robust[c("F", "Pr(>F)")]),
    hc3_wald = unname(row(vcov. = vcovHC(model, "HC3"), test = "Chisq")[c("Chisq", "Pr(>Chisq)")]),
    clustered = row(vcov. = vcovCL(model, groups, type = "HC1"))[["F"]]
  )
}

cases <- list(
  case("penguins", "body_mass_g ~ species + sex * bill_length_mm",
       c("species[Gentoo] - 2 * species[Chinstrap] = 1500", "sex[male]:bill_length_mm = 0"),
       rbind(c(0, -2, 1, 0, 0, 0), c(0, 0, 0, 0, 0, 1)), c(1500, 0), cluster = "flipper_length_mm"),
  case("mtcars", "mpg ~ wt + I(wt^2) + hp", "wt + 6 * I(wt^2) = -4", rbind(c(0, 1, 6, 0)), -4,
       weights = "gear", cluster = "carb"),
  case("airquality", "Ozone ~ Wind + ns(Day, knots=c(8, 16, 24), boundary_knots=c(1, 31))", "Wind / 2 = -2",
       rbind(c(0, 0.5, 0, 0, 0, 0)), -2, cluster = "Month"),
  case("mtcars", "mpg ~ 0 + wt + qsec + drat", "qsec = drat = 1", rbind(c(0, 1, 0), c(0, 0, 1)), c(1, 1),
       cluster = "carb")
)

curved <- lm(mpg ~ wt + I(wt^2) + hp, cars, weights = gear)
expressions <- c("-b1 / (2 * b2)", "exp(b3 * 10) + sqrt(b0)", "log(b0)^b2 - atan(b1)")
delta <- function(covariance) t(sapply(expressions, function(text) {
  unlist(deltaMethod(curved, text, covariance, parameterNames = paste0("b", 0:3))[1:2], use.names = FALSE)
}))

write_reference(list(
  cases = cases,
  lr = unlist(lrtest(lm(mpg ~ wt, cars, weights = gear), curved)[2, c("Chisq", "Pr(>Chisq)")], use.names = FALSE),
  delta = delta(vcov(curved)), delta_hc3 = delta(vcovHC(curved, "HC3"))
), "likelihood")
