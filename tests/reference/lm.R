# R's lm on real data, for tests/test_against_r.py.
source("tests/reference/common.R")

case <- function(data, formula, weights = NULL, counts = NULL) {
  rows <- dataset(data)
  model_formula <- our_formula(formula)

  # Leastwise learns knots and means from the rows fitted, and R from all rows, so R gets only the rows fitted.
  used <- c(all.vars(terms(model_formula, data = rows, simplify = TRUE)), weights, counts)
  rows <- rows[complete.cases(rows[intersect(used, names(rows))]), ]
  if (!is.null(weights)) rows <- rows[rows[[weights]] > 0, ]
  if (!is.null(counts)) rows <- rows[rep(seq_len(nrow(rows)), rows[[counts]]), ]
  w <- if (is.null(weights)) rep(1, nrow(rows)) else rows[[weights]]
  model <- do.call(lm, list(model_formula, data = droplevels(rows), weights = w))

  kept <- !is.na(coef(model))
  column <- function(k) I(replace(rep(NA_real_, length(kept)), kept, coef(summary(model))[, k]))

  # summary.lm centres R² only when the formula has an intercept; Leastwise does so whenever the columns span a
  # constant. And summary.lm in R 4.2 counts an offset as explained. So both come from the null model here.
  centred <- max(abs(qr.resid(qr(model.matrix(model)), rep(1, nrow(rows))))) < 1e-9
  offset <- if (is.null(model$offset)) 0 else model$offset
  y <- as.numeric(model.response(model.frame(model))) - offset
  total <- deviance(if (centred) lm(y ~ 1, weights = w) else lm(y ~ 0, weights = w))
  rss <- deviance(model)
  df_model <- model$rank - centred
  r2 <- if (df_model > 0) 1 - rss / total else 0
  f_stat <- if (df_model > 0) (total - rss) / df_model / sigma(model)^2 else NA
  adj_r2 <- 1 - (1 - r2) * (nobs(model) - centred) / df.residual(model)
  if (centred == attr(terms(model), "intercept") && is.null(model$offset) && df_model > 0) {
    own <- summary(model)
    stopifnot(all.equal(c(r2, adj_r2, f_stat), c(own$r.squared, own$adj.r.squared, own$fstatistic[[1]]), 1e-11))
  }

  list(data = data, formula = formula, weights = weights, counts = counts, names = I(our_names(model)),
       coef = column(1), se = column(2), p = column(4), n = nobs(model), rank = model$rank,
       df_resid = df.residual(model), rss = rss, r2 = r2, adj_r2 = adj_r2, f_stat = f_stat,
       loglik = as.numeric(logLik(model)), aic = AIC(model), bic = BIC(model))
}

write_reference(name = "lm", list(
  # Numbers and transforms
  case("cars", "dist ~ speed"),
  case("cars", "dist ~ 1"),
  case("cars", "dist ~ speed + I(speed^2)"),
  case("cars", "sqrt(dist) ~ speed"),
  case("trees", "log(Volume) ~ log(Girth) + log(Height)"),
  case("trees", "np.log(Volume) ~ Girth"),
  case("trees", "Volume ~ I(Girth^2 * Height)"),
  case("mtcars", "I(100 / mpg) ~ wt + log10(hp) + log2(disp) + exp(drat) + abs(qsec - 18) + log1p(carb)"),
  case("airquality", "Temp ~ sin(Day) + cos(Day) + sqrt(Wind)"),
  case("mtcars", "mpg ~ wt * hp * qsec"),
  case("mtcars", "mpg ~ wt:hp + qsec + wt"),
  case("mtcars", "mpg ~ scale(wt) * scale(hp)"),
  case("mtcars", "scale(mpg) ~ center(wt) + I(hp - mean(hp))"),

  # Operators
  case("stackloss", "stack.loss ~ ."),
  case("LifeCycleSavings", "sr ~ . - dpi"),
  case("trees", "log(Volume) ~ ."),
  case("stackloss", "stack.loss ~ .^2"),
  case("iris", "Sepal.Length ~ . + Species:Petal.Width"),
  case("mtcars", "mpg ~ (wt + hp + qsec)^2"),
  case("mtcars", "mpg ~ (wt + hp + qsec)^3 - wt:hp"),
  case("mtcars", "mpg ~ (wt + hp):(qsec + drat)"),
  case("mtcars", "mpg ~ wt + hp + wt + hp:wt + wt:hp"),

  # No intercept
  case("cars", "dist ~ 0 + speed"),
  case("mtcars", "mpg ~ wt + hp - 1"),
  case("PlantGrowth", "weight ~ 0 + group"),
  case("warpbreaks", "breaks ~ wool + tension - 1"),
  case("warpbreaks", "breaks ~ 0 + wool:tension"),
  case("iris", "Sepal.Length ~ 0 + Petal.Length + Species"),
  case("iris", "Sepal.Length ~ 0 + Species:Petal.Length"),
  case("mtcars", "mpg ~ 0 + am + I(1 - am) + wt"),

  # Factors, interactions and nesting
  case("PlantGrowth", "weight ~ group"),
  case("warpbreaks", "breaks ~ wool * tension"),
  case("warpbreaks", "breaks ~ wool:tension"),
  case("warpbreaks", "breaks ~ tension + wool:tension"),
  case("warpbreaks", "breaks ~ wool / tension"),
  case("warpbreaks", "breaks ~ wool + tension %in% wool"),
  case("iris", "Sepal.Length ~ Species * Petal.Length"),
  case("iris", "Sepal.Length ~ Petal.Length:Species"),
  case("iris", "Sepal.Length ~ Species / Petal.Length - 1"),
  case("iris", "Sepal.Length ~ Species / (Petal.Length + Sepal.Width)"),
  case("ToothGrowth", "len ~ supp * factor(dose)"),
  case("mtcars", "mpg ~ C(cyl) * wt + factor(am)"),
  case("npk", "yield ~ factor(N) / factor(P) / factor(K)"),
  case("npk", "yield ~ (factor(N) + factor(P)) / factor(K)"),
  case("ChickWeight", "log(weight) ~ Time * factor(Diet)"),
  case("mtcars", "mpg ~ I(wt > 3) + hp"),
  case("mtcars", "mpg ~ 0 + I(cyl == 4) * wt"),
  case("iris", 'Sepal.Length ~ I(Species == "setosa") + Petal.Width'),

  # Codings
  case("warpbreaks", 'breaks ~ wool + factor(tension, ref="M")'),
  case("mtcars", "mpg ~ factor(cyl, ref=8) * wt"),
  case("warpbreaks", "breaks ~ C(wool, sum) * C(tension, sum)"),
  case("iris", 'Sepal.Length ~ factor(Species, coding="sum") * Petal.Length'),
  case("ChickWeight", "weight ~ C(Diet, helmert) * Time"),
  case("airquality", "Temp ~ C(Month, poly) + Wind"),
  case("ToothGrowth", 'len ~ supp * factor(dose, coding="poly")'),
  case("warpbreaks", "breaks ~ 0 + C(tension, sum) + C(wool, helmert)"),
  case("warpbreaks", "breaks ~ wool / C(tension, sum)"),

  # Empty cells and other dependencies
  case("mtcars", "mpg ~ factor(cyl) * factor(gear)"),
  case("penguins", "body_mass_g ~ species * island"),
  case("npk", "yield ~ factor(block) + factor(N) * factor(P) * factor(K)"),
  case("mtcars", "mpg ~ wt + qsec + I(wt + qsec) + hp"),
  case("ChickWeight", "weight ~ Time + factor(Diet) + factor(Chick)"),

  # Polynomials and splines
  case("cars", "dist ~ poly(speed, 3)"),
  case("cars", "dist ~ poly(speed, 3, raw=TRUE)"),
  case("LakeHuron", "level ~ poly(year, 6)"),
  case("iris", "Sepal.Length ~ Species * poly(Petal.Length, 2)"),
  case("mtcars", "mpg ~ poly(wt, 2):poly(hp, 2)"),
  case("cars", "dist ~ bs(speed)"),
  case("cars", "dist ~ bs(speed, df=5)"),
  case("mtcars", "mpg ~ bs(hp, df=4, degree=1) + wt"),
  case("cars", "dist ~ bs(speed, knots=c(10, 18), degree=2, boundary_knots=c(0, 30))"),
  case("cars", "dist ~ ns(speed, df=3)"),
  case("cars", "dist ~ ns(speed, knots=c(10, 18))"),
  case("cars", "dist ~ ns(speed, knots=c(12, 16), boundary_knots=c(8, 22))"),
  case("ChickWeight", "log(weight) ~ factor(Diet) * ns(Time, df=3)"),
  case("mtcars", "mpg ~ ns(log(disp), df=4)"),

  # Offsets
  case("trees", "log(Volume) ~ log(Girth) + offset(log(Height))"),
  case("trees", "log(Volume) ~ offset(2 * log(Girth)) + offset(log(Height))"),
  case("cars", "dist ~ 0 + I(speed^2) + offset(speed)"),

  # Missing values
  case("airquality", "Ozone ~ Solar.R + Wind * Temp"),
  case("airquality", "log(Ozone) ~ ns(Temp, df=3) + scale(Wind) + poly(Solar.R, 2)"),
  case("airquality", "Ozone ~ I(Temp - mean(Temp)) + bs(Wind, df=4) + factor(Month)"),
  case("penguins", "body_mass_g ~ flipper_length_mm + species * sex"),
  case("penguins", "bill_length_mm ~ (species + sex + bill_depth_mm)^2 + C(year)"),

  # Weights and counts; `am` and `Time` are zero in some rows
  case("cars", "dist ~ speed", weights = "speed"),
  case("mtcars", "mpg ~ factor(cyl) * hp", weights = "wt"),
  case("mtcars", "mpg ~ 0 + hp + qsec", weights = "wt"),
  case("mtcars", "mpg ~ 0 + factor(cyl) + hp", weights = "wt"),
  case("mtcars", "mpg ~ factor(gear) + scale(wt)", weights = "am"),
  case("ChickWeight", "weight ~ ns(Time, df=3) + factor(Diet)", weights = "Time"),
  case("airquality", "Temp ~ Wind + Ozone", weights = "Solar.R"),
  case("trees", "log(Volume) ~ log(Girth) + offset(log(Height))", weights = "Height"),
  case("mtcars", "mpg ~ wt + factor(cyl)", counts = "carb"),
  case("ChickWeight", "weight ~ Time * factor(Diet)", counts = "Time"),
  case("mtcars", "mpg ~ scale(wt) + poly(hp, 2) + I(qsec - mean(qsec))", counts = "carb"),
  case("mtcars", "mpg ~ ns(disp, df=3)", counts = "carb"),
  case("mtcars", "mpg ~ hp + qsec", weights = "wt", counts = "gear")
))
