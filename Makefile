PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Each is a path, or a version that uv finds or downloads.
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.15
VERSIONS_PYTEST ?= -n auto --dist worksteal

.PHONY: demo test test-all test-pycuda test-gpu-all test-versions test-lowest test-newest \
	test-arm test-windows test-platforms lint bench gpu-wheels

GPU_TESTS := tests/ngraph_cuda/device tests/test_pitfalls.py tests/graph/test_effects.py \
	tests/tracing/test_control_flow.py tests/transformers/test_calls.py \
	tests/transformers/test_own_backends.py \
	tests/random_graphs/test_random_graphs.py::test_back_ends_agree
# Runs pytest on the emulated GPU, in both orders of threads.
emulated = for order in forward reverse; do \
	NGRAPH_TEST_BACKENDS=gpu NGRAPH_RANDOM_BACKENDS=gpu,small_gpu NGRAPH_RANDOM_GRAPHS=16 \
	$(BIN)/python tools/emulate_gpu.py --order $$order pytest -n auto $(1) || exit; done
# Runs the quick tests in a new environment for Python $(1), whose packages uv resolves as $(2).
on_versions = $(BIN)/uv venv --quiet --clear --seed --python $(1) $(VENV)/$@ && \
	$(BIN)/uv pip install --python $(VENV)/$@ --resolution $(2) --only-binary :all: \
	--editable '.[dev,mpi,onnx,plot]' && \
	$(VENV)/$@/bin/pytest -m 'not slow' $(VERSIONS_PYTEST)
# What runs under an emulator: the back-end suite, random graphs, checkpoints and every recipe.
PLATFORM_TESTS := tests/transformers/test_own_backends.py tests/ngraph_cpu/test_linking.py \
	tests/checkpoint tests/random_graphs/test_random_graphs.py::test_back_ends_agree \
	tests/tracing/test_effects.py::test_ctrl_c_ends_an_endless_loop_and_the_function_still_works
on_platform = $(BIN)/python tools/platforms $(1) -m pytest -m 'not slow' $(PLATFORM_TESTS)
# Moves checkpoints and a compile cache between this machine and the platforms in $(1).
travel = NGRAPH_TEST_PLATFORMS=$(1) $(BIN)/pytest tests/platforms/test_travel.py

demo: $(VENV)/installed
	$(BIN)/ngraph train mlp

# Tests start many processes, and each would compile the package again without cached bytecode.
unexport PYTHONDONTWRITEBYTECODE
# Each core has a worker already, and OpenBLAS's idle threads spin.
test test-all test-pycuda test-gpu-all test-lowest test-newest test-arm test-windows: \
	export OPENBLAS_NUM_THREADS = 1

test: $(VENV)/installed-dev
	$(BIN)/pytest -n auto --dist worksteal -m 'not slow'

test-all: test $(VENV)/installed-peers
	$(BIN)/pytest -n auto --dist worksteal -m slow
ifeq ($(shell uname -sm),Linux x86_64)
	$(call emulated,$(GPU_TESTS))
endif

test-pycuda: $(VENV)/installed-dev $(VENV)/built-pycuda
	export NGRAPH_CUDA_DRIVER=pycuda; $(call emulated,$(GPU_TESTS))

test-gpu-all: $(VENV)/installed-dev
	$(call emulated,--ignore tests/tools)

test-versions: test-lowest test-newest

test-lowest: $(BIN)/uv
	$(call on_versions,$(OLDEST_PYTHON),lowest-direct)

test-newest: $(BIN)/uv
	$(call on_versions,$(NEWEST_PYTHON),highest)

test-arm: $(VENV)/installed-dev $(BIN)/uv
	NGRAPH_RANDOM_GRAPHS=24 $(call on_platform,arm) tests/ngraph_cpu/test_neon.py -k 'not numpy' \
		tests/platforms/test_command.py::test_a_few_steps_of_a_recipe_match_the_reference
	$(call travel,arm)

# The safetensors library needs a DLL that Wine 8 lacks.
test-windows: $(VENV)/installed-dev $(BIN)/uv
	$(call on_platform,windows) tests/platforms/test_command.py tests/util/test_system.py \
		tests/transformers/test_cache.py tests/data \
		$(patsubst %,tests/ngraph_cpu/test_%.py,runtime processes elementary) \
		$(patsubst %,tests/cli/test_%.py,outputs resuming info image_folders table_formats) \
		--ignore tests/checkpoint/test_safetensors.py -k 'not safetensors'
	$(call travel,windows)

test-platforms: test-arm test-windows
	$(call travel,arm+windows)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-bench
	$(BIN)/python tools/bench

WHEELS ?= .whl
gpu-wheels: | $(BIN)/pip
	@$(BIN)/python -m tools.gpu.wheels '$(WHEELS)'

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ngraph needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet 'uv>=0.8'

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

$(VENV)/installed-peers: pyproject.toml | $(VENV)/installed-dev
	$(BIN)/pip install --quiet --editable '.[bench]' torch==2.13.0
	touch $@

$(VENV)/built-pycuda: | $(VENV)/installed-dev
	$(BIN)/python -m tools.emulator.pycuda
	touch $@
