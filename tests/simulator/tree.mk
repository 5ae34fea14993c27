# Builds the simulated programs inside a tree, which is an edited copy of the sources. Makefile.am passes the library's
# source lists and flags. The user's CFLAGS stay out, because they may ask for a real sanitizer.

here = tests/simulator
common = -g -gdwarf-4 -fdebug-prefix-map=$(CURDIR)=. -fno-pie -U_FORTIFY_SOURCE -fno-stack-protector -MMD -MP \
	-iquote $(here) -iquote bench -Wno-unused-parameter
is_gcc := $(shell $(CC) -dM -E - </dev/null | grep -q __clang__ || echo yes)
# gcc warns that the real sanitizer ignores fences.
instrument = -fsanitize=thread -DINSTRUMENTED -include $(here)/machine/builtins.h $(if $(is_gcc),-Wno-tsan)
# Checking wants every copy to be a call that it sees. Timing wants the code that users run.
optimise = $(if $(filter time-%,$(MAKECMDGOALS)),-O2 -DNDEBUG,-O1 -fno-builtin -DHEDDLE_ASSERTIONS)

objects = $(addprefix objects/$(1)/,$(addsuffix .o,$(basename $(2))))
runtime = $(call objects,runtime,$(wildcard $(here)/machine/*.c) $(1))
check_runtime = $(call runtime,$(wildcard $(here)/check/*.c))
time_runtime = $(call runtime,$(here)/time/caches.c $(here)/time/main.c)
native = $(call objects,native,$(NATIVE_SOURCES))
reference = $(call objects,reference,$(REFERENCE_SOURCES))
scenes = $(call objects,guest,$(wildcard $(here)/scenes/*.c))
load = $(call objects,guest,$(here)/loads/loads.c $(1))

# Bookkeeping is not instrumented.
$(call objects,guest,$(here)/scenes/ledger $(here)/scenes/meeting $(here)/loads/loads): instrument =

check-heddle.o: $(scenes) $(native)
check-reference.o: $(scenes) $(reference)
time-heddle.o: $(call load,$(here)/loads/heddle.c) $(native)
time-stealing.o: $(call load,$(here)/loads/stealing.c) $(native)
time-reference.o: $(call load,$(here)/loads/heddle.c) $(reference)
time-textbook.o: $(call load,$(here)/loads/plain.c bench/subjects/textbook.c)
time-taskflow.o: $(call load,$(here)/loads/plain.c bench/subjects/taskflow.cpp)
# The C++ library starts threads and waits on conditions, so it has to be part of the guest.
time-taskflow.o: libraries = $(shell $(CXX) -print-file-name=libstdc++.a)

checkers = check-heddle check-reference
timers = time-heddle time-stealing time-reference time-textbook time-taskflow

$(checkers:=.o) $(timers:=.o):
	$(LD) -r -o $@ $^ $(libraries)

$(checkers): $(check_runtime)
$(timers): $(time_runtime)
$(checkers) $(timers): %: %.o $(here)/machine/link $(here)/machine/harmless.txt
	CC='$(CC)' $(here)/machine/link $@ $< $(filter objects/%,$^)

# A new compiler or new flags rebuild everything.
settings := $(CC) $(CXX) $(NATIVE_FLAGS) $(REFERENCE_FLAGS) $(C_FLAGS) $(CXX_FLAGS)
ifneq ($(settings),$(file <settings))
$(file >settings,$(settings))
endif

objects/%.o: compile = mkdir -p $(@D) && $(1) $(common) -c -o $@ $<

objects/runtime/%.o: %.c settings $(here)/tree.mk
	$(call compile,$(CC) $(C_FLAGS) -O2)
objects/native/%.o: %.c settings $(here)/tree.mk
	$(call compile,$(CC) $(NATIVE_FLAGS) $(optimise) $(instrument))
objects/reference/%.o: %.c settings $(here)/tree.mk
	$(call compile,$(CC) $(REFERENCE_FLAGS) $(optimise) $(instrument))
objects/guest/%.o: %.c settings $(here)/tree.mk
	$(call compile,$(CC) $(C_FLAGS) $(optimise) $(instrument))
objects/guest/%.o: %.cpp settings $(here)/tree.mk
	$(call compile,$(CXX) $(CXX_FLAGS) $(optimise) $(instrument))

.DELETE_ON_ERROR:
-include $(shell find . -name '*.d')
