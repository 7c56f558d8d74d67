raise RuntimeError("files that begin with _ are passed over")
