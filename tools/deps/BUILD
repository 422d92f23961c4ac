exports_files(glob(["*.BUILD"]))
