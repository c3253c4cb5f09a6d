# Prints the seconds so far and the objective, until that is within the goal or the time is up.
source(commandArgs(TRUE)[1])
suppressMessages(library(softImpute))
rank <- settings[1]; lam <- settings[2]; goal <- settings[3]; most_seconds <- settings[4]

data <- read_ratings("1")
x <- Incomplete(data$rows + 1L, data$cols + 1L, data$values)
set.seed(0)
fit <- NULL; seconds <- 0; iterations <- 0
repeat {
  # A warm start continues exactly, so stretches of a tenth find the time to the goal within a tenth.
  stretch <- max(5, iterations %/% 10)
  seconds <- seconds + system.time(gcFirst = FALSE, fit <- suppressWarnings(softImpute(
    x, rank, lam, type = "als", thresh = 0, maxit = stretch, warm.start = fit, final.svd = FALSE
  )))[["elapsed"]]
  iterations <- iterations + stretch
  fitted <- softImpute:::suvC(fit$u, sweep(fit$v, 2, fit$d, "*"), x@i, x@p)
  objective <- sum((x@x - fitted)^2) / 2 + lam * sum(fit$d)
  report(seconds, objective)
  if (objective <= goal || seconds > most_seconds) break
}
