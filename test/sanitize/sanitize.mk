# The build for SANITIZE=check, and with libFuzzer for SANITIZE=fuzz.

override CC = clang-22
override CFLAGS = -O1 -g -fno-omit-frame-pointer -fwrapv -fno-strict-aliasing -w \
	-fsanitize=address,undefined -fno-sanitize-recover=all -shared-libasan

OBJS += test/sanitize/small_blocks.o
SHLIB_LINK += -Wl,--wrap=AllocSetContextCreateInternal

ifeq ($(SANITIZE),fuzz)
override CFLAGS += -fsanitize=fuzzer-no-link
OBJS += test/sanitize/targets.o

# The sanitizers' runtime has stubs for libFuzzer's callbacks, which must not win.
SHLIB_LINK += -Wl,-Bsymbolic-functions \
	$(shell $(CC) -print-file-name=libclang_rt.fuzzer_no_main-$(shell uname -m).a) -lstdc++
endif
