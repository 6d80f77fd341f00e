# Shortcuts over CMake's presets. docs/development.md describes them.

DEMO_MODEL := sentence-transformers/all-MiniLM-L6-v2
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)

.PHONY: lockstep cuda installed-files install package everything configure demo test bench check-peers peer-packages clean
.NOTPARALLEL:

lockstep: configure
	cmake --build build --parallel $(JOBS) --target lockstep_installed_files

cuda: configure
	cmake --build build --parallel $(JOBS) --target lockstep_command lockstep lockstep-cuda

# The CUDA module goes along once `make cuda` has built it, so it must not be left stale.
installed-files: configure
	cmake --build build --parallel $(JOBS) --target lockstep_installed_files \
		$(if $(wildcard build/liblockstep-cuda.so),lockstep-cuda)

install: installed-files
	cmake --install build --prefix '$(PREFIX)' --strip

package: installed-files
	@tools/install-packages.sh packaging
	cpack --config build/CPackConfig.cmake

everything: configure
	cmake --build build --parallel $(JOBS)

configure:
	@tools/install-packages.sh build
	@test -f build/build.ninja || cmake --preset release

demo: lockstep
	build/lockstep download $(DEMO_MODEL)
	build/lockstep train --model $(DEMO_MODEL) --train examples/tickets/train.csv \
		--eval examples/tickets/test.csv --epochs 5 --out build/demo-model --overwrite
	build/lockstep predict --model build/demo-model --keep-columns text examples/tickets/new.csv

test: everything
	ctest --test-dir build --parallel $(JOBS) --output-on-failure --no-tests=error

bench: everything peer-packages
	bench/run.sh $(ARGS)

check-peers: everything peer-packages
	tools/check-peers.sh $(ARGS)

peer-packages:
	@tools/install-packages.sh python

clean:
	rm -rf $(filter-out $(subst /pyvenv.cfg,,$(wildcard build-*/pyvenv.cfg)),$(wildcard build build-*))
