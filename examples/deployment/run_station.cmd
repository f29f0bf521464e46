@echo off
rem Runs the service, and restarts it whenever it exits. Set your own limits here.
cd /d "%~dp0"
:start
.venv\Scripts\spr.exe serve --reference line.json --journal data\line.sqlite --min-interlock 0.3 --min-thickness 0.15 %* >> data\station.log 2>&1
rem This waits for two seconds. The command timeout fails without a console.
ping -n 3 127.0.0.1 > nul
goto start
