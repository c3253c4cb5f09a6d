# What the R peers' scripts share. Indices in the files start at 0.
settings <- as.numeric(commandArgs(TRUE)[-1])

read_ratings <- function(name) {
  file <- file(name, "rb")
  on.exit(close(file))
  sizes <- readBin(file, "integer", 3)
  list(shape = sizes[2:3], rows = readBin(file, "integer", sizes[1]),
       cols = readBin(file, "integer", sizes[1]), values = readBin(file, "double", sizes[1]))
}

report <- function(...) cat(format(c(...), digits = 15), "\n")
