# Predictions by predict.lm, and inverse predictions found by solving the t test's equation.
source("tests/reference/common.R")

cases <- list()
add <- function(data, formula, new, weights = NULL, level = 0.95) {
  rows <- dataset(data)
  w <- if (!is.null(weights)) rows[[weights]]
  model <- do.call(lm, list(our_formula(formula), rows, weights = w))
  at <- function(interval) suppressWarnings(predict(model, new, interval = interval, level = level, se.fit = TRUE,
                                                    weights = if (is.null(weights)) 1 else new[[weights]]))
  cases[[length(cases) + 1]] <<- list(
    data = data, formula = formula, weights = weights, level = level, new = new,
    std_error = I(at("confidence")$se.fit), confidence = at("confidence")$fit, prediction = at("prediction")$fit)
}

add("cars", "dist ~ speed", data.frame(speed = c(4, 12.5, NA, 40)))
add("cars", "dist ~ 0 + speed", data.frame(speed = c(0, 12.5, 40)), level = 0.8)
add("cars", "dist ~ poly(speed, 3)", data.frame(speed = c(4, 12.5, 40)))
add("cars", "log(dist) ~ ns(speed, df=3)", data.frame(speed = c(4, 12.5, 40)))
add("mtcars", "mpg ~ wt * factor(cyl) + offset(hp / 100)", data.frame(wt = c(2, 3, 4), cyl = c(8, 4, 8), hp = c(90, 100, 300)))
add("mtcars", "mpg ~ wt + I(2 * wt) + hp", data.frame(wt = c(2, 3), hp = c(90, 300)))
add("mtcars", "mpg ~ wt + hp", data.frame(wt = c(2, 3), hp = c(90, 300), carb = c(0.5, 4)), weights = "carb")
add("airquality", "Ozone ~ Wind + C(Month, sum)", data.frame(Wind = c(5, 9), Month = c(9, 5)))
add("warpbreaks", "breaks ~ wool * tension", data.frame(wool = c("B", "A"), tension = c("M", "M")))

line <- lm(dist ~ speed, dataset("cars"))
inverse <- lapply(list(40, c(35, 42, 49), c(150, 140)), function(readings) {
  m <- length(readings)
  df <- df.residual(line) + m - 1
  s <- sqrt((deviance(line) + sum((readings - mean(readings))^2)) / df)
  t_at <- function(x) {
    at <- predict(line, data.frame(speed = x), se.fit = TRUE)
    (at$fit - mean(readings)) / (s * sqrt(1 / m + (at$se.fit / at$residual.scale)^2))
  }
  solve_for <- function(t) uniroot(function(x) t_at(x) - t, c(-100, 200), tol = 1e-13)$root
  list(readings = I(readings), df = df, ends = sapply(qt(c(0.5, 0.025, 0.975), df), solve_for))
})

write_reference(list(predictions = cases, inverse = inverse), "prediction")
