from experiments.benchmark.timing import main  # a new process cannot import from a package's __main__

main()
