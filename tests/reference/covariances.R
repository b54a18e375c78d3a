# Robust covariances by sandwich and clubSandwich.
source("tests/reference/common.R")
suppressMessages({library(sandwich); library(clubSandwich)})

chicks <- transform(dataset("ChickWeight"), w = 1 / (1 + Time))
cars <- transform(dataset("mtcars"), twice = 2 * wt)
lake <- dataset("LakeHuron")
air <- dataset("airquality")

cases <- list()
add <- function(data, formula, options, vcov, df = NULL) {
  cases[[length(cases) + 1]] <<- list(data = data, formula = formula, options = options,
                                      vcov = matrix(vcov, nrow(vcov)), df = df)
}

growth <- "weight ~ Time * factor(Diet)"
line <- "weight ~ Time + I(Time^2)"
for (type in paste0("HC", 0:3)) {
  add("mtcars", "mpg ~ wt + twice + hp", list(vcov = type), vcovHC(lm(mpg ~ wt + twice + hp, cars), type))
  add("airquality", "Ozone ~ Wind + Temp", list(vcov = type), vcovHC(lm(Ozone ~ Wind + Temp, air), type))
  add("ChickWeight", line, list(vcov = type, weights = "w"), vcovHC(lm(line, chicks, weights = w), type))
}

for (weights in list(NULL, "w")) {
  # Precision weights are a scaling of the rows, after which the errors have one variance.
  root <- if (is.null(weights)) 1 else sqrt(chicks$w)
  for (formula in c(line, "weight ~ Time + factor(Diet)")) {
    model <- lm(formula, chicks, weights = root^2 + 0 * Time)
    X <- model.matrix(model) * root
    scaled <- lm(I(chicks$weight * root) ~ 0 + X)
    with <- function(...) c(list(...), if (!is.null(weights)) list(weights = weights))
    add("ChickWeight", formula, with(cluster = "Chick"), vcovCL(model, chicks$Chick, type = "HC1"), 49)
    add("ChickWeight", formula, with(cluster = "Chick", vcov = "CR0"),
        vcovCL(model, chicks$Chick, type = "HC0", cadjust = FALSE), 49)
    add("ChickWeight", formula, with(cluster = c("Chick", "Time")),
        vcovCL(model, chicks[c("Chick", "Time")], type = "HC1"), 11)
    add("ChickWeight", formula, with(cluster = "Chick", vcov = "CR2"), vcovCR(scaled, chicks$Chick, "CR2"),
        coef_test(scaled, "CR2", cluster = chicks$Chick)$df_Satt)
    add("ChickWeight", formula, with(cluster = "Chick", vcov = "jackknife"),
        vcovCR(scaled, chicks$Chick, "CR3") * 49 / 50, 49)
  }
}

model <- lm(mpg ~ wt + hp, cars)
add("mtcars", "mpg ~ wt + hp", list(cluster = c("carb", "gear")), vcovCL(model, cars[c("carb", "gear")], type = "HC1"), 2)
model <- lm(mpg ~ wt + factor(cyl), cars)
add("mtcars", "mpg ~ wt + factor(cyl)", list(cluster = "cyl", vcov = "CR2"), vcovCR(model, cars$cyl, "CR2"),
    coef_test(model, "CR2", cluster = cars$cyl)$df_Satt)

trend <- paste(names(lake)[2], "~", names(lake)[1])
for (lags in list(0, 4, 40, NULL)) {
  options <- c(list(vcov = "HAC"), if (!is.null(lags)) list(lags = lags))
  add("LakeHuron", trend, options, NeweyWest(lm(trend, lake), lag = lags, prewhite = FALSE))
  add("airquality", "Ozone ~ Wind + Temp", options,
      NeweyWest(lm(Ozone ~ Wind + Temp, air), lag = lags, prewhite = FALSE))
  add("ChickWeight", line, c(options, weights = "w"),
      NeweyWest(lm(line, chicks, weights = w), lag = lags, prewhite = FALSE))
}

write_reference(cases, "covariances")
