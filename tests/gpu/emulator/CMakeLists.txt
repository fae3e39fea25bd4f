hlod_test(emulator hlod_emulator hlod_forms)
