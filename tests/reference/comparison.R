# R's analyses of variance, searches and marginal means, for tests/comparison.
source("tests/reference/common.R")
suppressMessages({library(car); library(emmeans); library(leaps); library(sandwich); library(lmtest)})

# Every case names its data and formula, and may name weights and a filter that empties a cell.
fitted_model <- function(case, ...) {
  data <- dataset(case$data)
  if (!is.null(case$without)) data <- data[!(data[[case$without[1]]] == case$without[2] &
                                             data[[case$without[3]]] == case$without[4]), ]
  formula <- our_formula(case$formula)
  data <- na.omit(data[unique(c(all.vars(formula), case$weights))])
  weights <- if (!is.null(case$weights)) data[[case$weights]]
  do.call(lm, list(formula, data, weights = weights, ...))
}
case <- function(data, formula, ...) list(data = data, formula = formula, ...)
rows_of <- function(table, sum_sq, f, p) {
  keep <- !rownames(table) %in% c("(Intercept)", "<none>")
  list(term = I(our_label(rownames(table)[keep])), df = I(table$Df[keep]), sum_sq = I(table[[sum_sq]][keep]),
       f = I(table[[f]][keep]), p_value = I(table[[p]][keep]))
}
hole <- c("wool", "B", "tension", "M")
in_sum_coding <- function(case) {
  old <- options(contrasts = c("contr.sum", "contr.sum"))
  on.exit(options(old))
  fitted_model(case)
}

anovas <- lapply(list(
  case("penguins", "body_mass_g ~ species * sex * bill_depth_mm"),
  case("mtcars", "mpg ~ factor(cyl) * wt + poly(hp, 2) + offset(qsec)", weights = "carb"),
  case("mtcars", "mpg ~ 0 + wt + hp + factor(am)"),
  case("warpbreaks", "breaks ~ wool / tension"),
  case("warpbreaks", "breaks ~ wool * tension", without = hole),
  case("penguins", "body_mass_g ~ species * island + sex")
), function(case) {
  model <- fitted_model(case)
  summed <- in_sum_coding(case)
  dropped <- drop1(model, test = "F")
  result <- c(case, list(
    type1 = rows_of(anova(model), "Sum Sq", "F value", "Pr(>F)"),
    type2 = rows_of(suppressMessages(Anova(model)), "Sum Sq", "F value", "Pr(>F)"),
    type3 = rows_of(drop1(summed, attr(terms(summed), "term.labels"), test = "F"), "Sum of Sq", "F value", "Pr(>F)"),
    drop = c(rows_of(dropped, "Sum of Sq", "F value", "Pr(>F)"), list(aic = I(dropped$AIC - dropped$AIC[1] + AIC(model))))
  ))
  if (!anyNA(coef(model))) for (type in 2:3)
    result[[paste0("robust", type)]] <- rows_of(suppressMessages(Anova(summed, type = type, white.adjust = "hc3")), "F", "F", "Pr(>F)")
  result
})

searches <- lapply(list(
  case("mtcars", "mpg ~ cyl + disp + hp + drat + wt + qsec + vs + am + gear + carb"),
  case("mtcars", "mpg ~ (wt + hp + qsec + factor(am))^2 + factor(gear)", weights = "carb"),
  case("penguins", "bill_length_mm ~ species * sex * bill_depth_mm + island + year"),
  case("airquality", "Wind ~ Ozone + Solar.R + Temp + Day + factor(Month)")
), function(case) {
  model <- fitted_model(case)
  empty <- update(model, . ~ 1)
  for (criterion in c("aic", "bic")) for (direction in c("both", "backward", "forward")) {
    chosen <- step(if (direction == "forward") empty else model, list(lower = ~1, upper = formula(model)),
                   direction = direction, k = if (criterion == "aic") 2 else log(nobs(model)), trace = 0)
    case[[paste(criterion, direction)]] <- list(terms = I(attr(terms(chosen), "term.labels")), aic = AIC(chosen))
  }
  case
})
leaps <- summary(regsubsets(as.formula(searches[[1]]$formula), dataset("mtcars"), nvmax = 10))

means <- lapply(list(
  case("warpbreaks", "breaks ~ wool * tension", of = I("tension")),
  case("warpbreaks", "breaks ~ wool * tension", of = c("wool", "tension")),
  case("penguins", "body_mass_g ~ species * sex + species * log(bill_depth_mm)", of = I("species"), by = "sex"),
  case("mtcars", "mpg ~ factor(cyl) * am + poly(hp, 2) + offset(qsec)", of = I("cyl"), weights = "carb"),
  case("mtcars", "mpg ~ factor(gear) * wt + hp", of = I("gear"), by = "wt", at = list(wt = c(2, 4), hp = c(90, 200, 210))),
  case("warpbreaks", "breaks ~ wool * tension", of = I("tension"), by = "wool", without = hole)
), function(case) {
  grid <- suppressMessages(emmeans(fitted_model(case), as.character(case$of), by = case$by, at = as.list(case$at)))
  table <- as.data.frame(grid)
  case$means <- list(estimate = table$emmean, std_error = table$SE, conf_low = table$lower.CL)
  for (adjust in c("tukey", "holm", "bonferroni", "none")) {
    table <- summary(pairs(grid), infer = TRUE, adjust = adjust)
    case[[adjust]] <- list(p_value = table$p.value, conf_high = table$upper.CL)
  }
  case$pairs <- list(estimate = table$estimate, std_error = table$SE, contrast = as.character(table$contrast))
  case
})

cars <- dataset("mtcars")
chain <- c("mpg ~ 1", "mpg ~ wt", "mpg ~ poly(wt, 2) + cyl", "mpg ~ poly(wt, 3) + factor(cyl) + hp")
fits <- lapply(chain, function(formula) lm(as.formula(formula), cars, weights = carb))
nested <- do.call(anova, fits)
tooth <- dataset("ToothGrowth")
lack <- anova(lm(len ~ supp + dose, tooth), lm(len ~ supp * factor(dose), tooth))

write_reference(list(
  anovas = anovas, searches = searches, leaps = leaps[c("rss", "rsq", "adjr2", "cp")], means = means,
  chain = list(formulas = chain, f = nested$F, f_p_value = nested$`Pr(>F)`, sum_sq = nested$`Sum of Sq`,
               aic = sapply(fits, AIC), bic = sapply(fits, BIC), lr = do.call(lrtest, fits)$Chisq,
               robust_f = waldtest(fits[[2]], update(fits[[2]], formula = mpg ~ wt + factor(cyl) + hp), vcov = vcovHC)$F[2]),
  lack_of_fit = list(f = lack$F[2], p_value = lack$`Pr(>F)`[2], sum_sq = c(lack$`Sum of Sq`[2], lack$RSS[2]))
), "comparison")
