# Shared by the scripts that freeze R's answers. Run each from the root of the repository:
#
#     Rscript tests/reference/lm.R
#
# and start each with source("tests/reference/common.R").

# Text then sorts by code point, as levels do in Leastwise.
invisible(Sys.setlocale("LC_COLLATE", "C"))
options(contrasts = c("contr.treatment", "contr.treatment"))

# A data set from tests/data or examples. Text becomes a factor, and an empty cell is missing.
dataset <- function(name) {
  paths <- file.path(c("tests/data", "examples"), paste0(name, ".csv"))
  read.csv(paths[file.exists(paths)][1], na.strings = "", stringsAsFactors = TRUE, check.names = FALSE)
}

# Leastwise's spelling of a factor, for use inside formulas: C(g), C(g, sum), factor(g, ref="b"),
# factor(g, coding="poly"). A formula made by `our_formula` sees these two in place of R's own.
coded_factor <- function(x, coding = "treatment", ref = NULL) {
  coding <- as.character(substitute(coding))
  x <- base::factor(x)
  if (!is.null(ref)) x <- relevel(x, as.character(ref))
  if (coding == "treatment") return(x)
  contrast <- get(paste0("contr.", coding))(nlevels(x))
  colnames(contrast) <- switch(coding,
    sum = head(levels(x), -1), helmert = levels(x)[-1], poly = sub("^\\.", "", colnames(contrast)))
  contrasts(x) <- contrast
  x
}

# A formula in Leastwise's spelling, as one that R can fit.
our_formula <- function(text) {
  text <- gsub("boundary_knots", "Boundary.knots", gsub("np.", "", text, fixed = TRUE), fixed = TRUE)
  scope <- list2env(list(C = coded_factor, factor = coded_factor, bs = splines::bs, ns = splines::ns,
                         center = function(x) x - mean(x)), parent = globalenv())
  as.formula(text, env = scope)
}

# R's spelling of a variable or a term, in ours: `ns(x, df = 3)` is `ns(x, df=3)`, and `I(a/b)` is `I(a / b)`.
our_label <- function(label) {
  label <- gsub("(?<! )/(?! )", " / ", label, perl = TRUE)
  gsub("Boundary.knots", "boundary_knots", gsub(" = ", "=", label, fixed = TRUE), fixed = TRUE)
}

# The names of a model's design columns, in our spelling: `(Intercept)` is `Intercept`, `gb:x` is `g[b]:x`,
# `I(x > 3)TRUE` is `I(x > 3)[True]` and `poly(x, 2)1` is `poly(x, 2)[1]`.
our_names <- function(model) {
  design <- model.matrix(model)
  membership <- attr(terms(model), "factors")
  translate <- function(name, term) {
    if (term == 0) return("Intercept")
    variables <- rownames(membership)[membership[, term] > 0]
    pattern <- paste0("^", paste0("\\Q", variables, "\\E(.*?)", collapse = ":"), "$")
    levels <- regmatches(name, regexec(pattern, name, perl = TRUE))[[1]][-1]
    stopifnot(length(levels) == length(variables))
    levels <- sub("^TRUE$", "True", sub("^FALSE$", "False", levels))
    paste0(our_label(variables), ifelse(nzchar(levels), paste0("[", levels, "]"), ""), collapse = ":")
  }
  unname(mapply(translate, colnames(design), attr(design, "assign")))
}

# JSON with 17 significant digits, so that every double survives. NA and NaN are null, and an infinity is
# Infinity, as Python reads it. A vector of length one is a scalar unless it is wrapped in I(). A matrix is a
# list of rows, and a data frame an object of columns.
to_json <- function(x) {
  enclose <- function(open, items, close) paste0(open, paste(items, collapse = ","), close)
  quoted <- function(text) vapply(text, function(s) jsonlite::toJSON(s, auto_unbox = TRUE), "")
  if (is.null(x)) return("null")
  if (is.data.frame(x)) return(to_json(lapply(x, I)))
  if (is.matrix(x)) return(to_json(lapply(seq_len(nrow(x)), function(i) I(x[i, ]))))
  if (is.list(x)) {
    items <- vapply(x, to_json, "")
    if (is.null(names(x))) return(enclose("[", items, "]"))
    return(enclose("{", paste0(quoted(names(x)), ":", items), "}"))
  }
  items <- if (is.logical(x)) tolower(x)
    else if (is.numeric(x)) sub("Inf", "Infinity", sprintf("%.17g", as.double(x)))
    else quoted(as.character(x))
  items[is.na(x)] <- "null"
  if (length(x) == 1 && !inherits(x, "AsIs")) items else enclose("[", items, "]")
}

# Write a list to tests/reference/NAME.json, one element to a line.
write_reference <- function(x, name) {
  items <- vapply(x, to_json, "")
  named <- !is.null(names(x))
  if (named) items <- paste0(vapply(names(x), to_json, ""), ":", items)
  lines <- c(if (named) "{" else "[", paste(items, collapse = ",\n"), if (named) "}" else "]")
  writeLines(lines, file.path("tests/reference", paste0(name, ".json")), useBytes = TRUE)
}
