"""Terms and models set against one another: ANOVA, nested tests, selection and held-out error."""
