smalt_test(emulator SOURCES library_test.cpp USES smalt::smalt smalt_emulator)
