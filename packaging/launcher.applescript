-- Madake.app, which `madake register` compiles on macOS. It starts the program for each link or set of files.

on startMadake(operands)
	set command to "MADAKE_NO_TERMINAL=1 " & quoted form of "{program}" & " --"
	repeat with operand in operands
		set command to command & " " & quoted form of (operand as text)
	end repeat
	do shell script command & " </dev/null >/dev/null 2>&1 &"
end startMadake

on run
	startMadake({})
end run

on open location theLink
	startMadake({theLink})
end open location

on open chosenFiles
	set paths to {}
	repeat with chosenFile in chosenFiles
		set end of paths to POSIX path of chosenFile
	end repeat
	startMadake(paths)
end open
