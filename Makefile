# Needs Python 3.11 or later and a C++17 compiler. Each target installs what else it needs into .venv.
# micro also needs Google Benchmark (Debian: libbenchmark-dev), and sanitize needs GCC.

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
PIP := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check
RUN := "$(BIN)/python" -m
SOURCES := pyproject.toml CMakeLists.txt $(shell find cpp python -name third_party -prune -o \
	-name __pycache__ -prune -o -type f -print)

.PHONY: demo test lint paper bench micro sanitize soak clean
.DELETE_ON_ERROR:

# Complete real film ratings, prove the fit optimal, and recommend from it.
demo: .venv/with-demo
	"$(BIN)/python" examples/movielens.py > build/ratings.csv
	$(RUN) bmfast complete build/ratings.csv --model build/ratings.bmfast
	$(RUN) bmfast recommend build/ratings.bmfast 17 -n 5 --min-count 20

# ARGS goes to pytest, as in: make test ARGS="-m slow"
test: .venv/with-test
	OMP_NUM_THREADS=1 $(RUN) pytest -q -n auto --dist worksteal $(ARGS)

lint: .venv/with-lint
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	"$(BIN)/clang-format" --dry-run --Werror $(filter %.h %.cpp,$(SOURCES)) $(wildcard bench/micro/*.h bench/micro/*.cpp)

paper: .venv/with-plot
	$(RUN) paper $(ARGS)

# The first step installs the packages that bmfast is compared with.
bench: .venv/with-test
	$(RUN) bench --install
	$(RUN) bench $(ARGS)

micro: .venv/tools
	"$(BIN)/cmake" -S . -B build/micro -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
		-DBMFAST_BENCHMARKS=ON -DBMFAST_WERROR=ON -DPython_EXECUTABLE="$(BIN)/python"
	"$(BIN)/cmake" --build build/micro --target micro
	build/micro/micro $(ARGS)

# Python is not built with the sanitizer, so its runtime is preloaded, with libstdc++ for exceptions.
sanitize: .venv/with-test
	$(PIP) --no-build-isolation --no-deps --upgrade --target build/sanitized . -C build-dir=build/sanitize \
		-C cmake.define.BMFAST_SANITIZE=ON -C install.strip=false
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc PYTHONPATH=build/sanitized \
		$(RUN) pytest -q --capture=sys tests/kernels $(ARGS)

soak: .venv/with-test
	"$(BIN)/python" tests/soak/run.py --count 10000 $(ARGS)

clean:
	rm -rf .venv build dist wheelhouse cpp/third_party

# The build's own requirements stay installed, so that a change recompiles only what it touches.
.venv/tools: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PYTHON) -c "import tomllib; print(*tomllib.load(open('$<', 'rb'))['build-system']['requires'], sep='\n')" > $@
	$(PIP) cmake ninja -r $@

# bmfast with one of its extras.
.venv/with-%: .venv/tools $(SOURCES)
	@echo "Installing bmfast[$*] into .venv. The first time, this takes a few minutes."
	$(PIP) --no-build-isolation ".[$*]" -C build-dir=build/package
	touch $@
