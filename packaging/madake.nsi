; The Windows installer. It installs for one user, and so needs no administrator. `packaging/build` defines
; VERSION, FILES and OUTPUT.

!include LogicLib.nsh
!include WinMessages.nsh
!include WordFunc.nsh
!define UNINSTALL_KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\Madake"

Target amd64-unicode
Name "Madake ${VERSION}"
OutFile "${OUTPUT}"
Icon "${FILES}/madake.ico"
RequestExecutionLevel user
ManifestDPIAware true
InstallDir "$LOCALAPPDATA\Programs\Madake"
LicenseData "${FILES}/LICENSE-MIT"
LicenseText "Madake is free software, under this licence or Apache-2.0." "Install"

Page license
Page instfiles
UninstPage uninstConfirm
UninstPage instfiles

; Takes the program's folder out of the user's PATH, and appends SUFFIX. A PATH that is too long for an
; installer's strings is left alone.
!macro UpdatePath SUFFIX
    ClearErrors
    ReadRegStr $0 HKCU Environment Path
    ${IfNot} ${Errors}
        ${WordReplace} $0 ";$INSTDIR" "" "+" $0
        StrLen $1 "$0${SUFFIX}"
        IntOp $1 $1 + 1
        ${If} $1 < ${NSIS_MAX_STRLEN}
            WriteRegExpandStr HKCU Environment Path "$0${SUFFIX}"
            SendMessage ${HWND_BROADCAST} ${WM_SETTINGCHANGE} 0 "STR:Environment" /TIMEOUT=2000
        ${EndIf}
    ${EndIf}
!macroend

Section
    SetOutPath $INSTDIR
    RMDir /r "$INSTDIR\docs"
    File /r "${FILES}/*"
    WriteUninstaller uninstall.exe
    CreateShortcut "$SMPROGRAMS\Madake.lnk" "$INSTDIR\madakew.exe" "" "$INSTDIR\madake.ico"
    ExecWait '"$INSTDIR\madakew.exe" register'
    WriteRegStr HKCU "Software\Classes\Madake.Session\DefaultIcon" "" "$INSTDIR\madake.ico"
    !insertmacro UpdatePath ";$INSTDIR"
    WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayName Madake
    WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayVersion "${VERSION}"
    WriteRegStr HKCU "${UNINSTALL_KEY}" DisplayIcon "$INSTDIR\madake.ico"
    WriteRegStr HKCU "${UNINSTALL_KEY}" UninstallString '"$INSTDIR\uninstall.exe"'
SectionEnd

; The user's keys and kept sessions stay.
Section Uninstall
    !insertmacro UpdatePath ""
    DeleteRegKey HKCU "Software\Classes\madake"
    DeleteRegKey HKCU "Software\Classes\Madake.Session"
    ReadRegStr $0 HKCU "Software\Classes\.bar" ""
    ${If} $0 == Madake.Session
        DeleteRegKey HKCU "Software\Classes\.bar"
    ${EndIf}
    DeleteRegKey HKCU "${UNINSTALL_KEY}"
    Delete "$SMPROGRAMS\Madake.lnk"
    RMDir /r "$INSTDIR\docs"
    Delete "$INSTDIR\madake.exe"
    Delete "$INSTDIR\madakew.exe"
    Delete "$INSTDIR\madake.ico"
    Delete "$INSTDIR\README.md"
    Delete "$INSTDIR\CHANGELOG.md"
    Delete "$INSTDIR\LICENSE-*"
    Delete "$INSTDIR\THIRD-PARTY"
    Delete "$INSTDIR\uninstall.exe"
    RMDir $INSTDIR
SectionEnd
