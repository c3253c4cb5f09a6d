# Prints the seconds and the held-out RMSE of a fresh LIBMF fit, for each number of epochs.
source(commandArgs(TRUE)[1])
suppressMessages(library(recosystem))
options <- list(nthread = settings[1], dim = settings[2], costp_l2 = settings[3], costq_l2 = settings[4],
                lrate = settings[5], verbose = FALSE)

as_source <- function(data) data_memory(data$rows, data$cols, data$values)
train <- as_source(read_ratings("1"))
test <- read_ratings("2")
for (epochs in settings[-(1:5)]) {
  set.seed(0)
  model <- Reco()
  seconds <- system.time(model$train(train, opts = c(options, niter = epochs)))[["elapsed"]]
  report(seconds, sqrt(mean((model$predict(as_source(test), out_memory()) - test$values)^2)))
}
