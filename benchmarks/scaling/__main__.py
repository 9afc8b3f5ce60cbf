from benchmarks.scaling.report import main

if __name__ == "__main__":
    main()
