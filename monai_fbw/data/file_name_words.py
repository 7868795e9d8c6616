"""The words in file names that describe an image and so name no patient. Lower case, without accents."""

_PLANES = """
head skull brain cranium cranial abdomen abdominal abdo abd belly tummy stomach trunk waist
femur femoral fem leg thigh bone hc bpd ofd ac tad apad fl efw biometry biometrie biometria
circumference length diameter kopf schadel schaedel bauch oberschenkel bein ku au tete crane
ventre cuisse pc pa lf bip dat cabeza craneo cabeca cranio abdome barriga testa addome femore
dbp cc ca cf hoofd buik dijbeen been glowa glowka brzuch udo kafa bas karin kepala perut paha
kichwa tumbo paja huvud mage buk hode hoved голова головка живот бедро 头 头部 头围 腹 腹部 腹围 股骨 頭 頭部
頭圍 腹圍 大腿骨 머리 복부 대퇴골 transthalamic transabdominal biparietal occipitofrontal
"""
_MEASURES = """
circ circum circumf len diam dia meas measure measurement measurements weight size kopfumfang bauchumfang
abdomenumfang femurlange femurlaenge umfang lange laenge perimetre perimetro cranien cranienne cefalico cefalica
craneal cranica circunferencia circonferenza circonference longueur longitud lunghezza comprimento diametre diametro
femorale addominale abdominale omtrek lengte
"""
_OTHER_ANATOMY = """
thorax chest heart cardiac chamber ch lvot rvot vv aorta arch spine kidney kidneys bladder face
profile lips nose orbits eye eyes hand hands foot feet arm forearm limb limbs humerus tibia
fibula radius ulna cervix placenta cord umbilical artery fluid afi doppler diaphragm cerebellum
cerebellar thalamic thalamus ventricular ventricle tt tv tc tcd nt crl uterus ovary anatomy
maternal fetal foetal fetus foetus feto baby twin twins growth gender transcerebellar transventricular cv vt vvt situs
csp mca ua dv uta ductus venosus uterine outflow tract cisterna magna nuchal nasal posterior fossa choroid plexus liver
bowel lung neck genitalia insertion amniotic liquor sdp dvp mvp fhr hr presentation breech
"""
_FILES = """
img im image images imagen bild pic picture photo foto frame frames still scan scans scanner us
usg ultrasound echo sono ob obgyn screenshot screen shot capture captura bildschirmfoto snapshot
snap export exported dsc dscn dcim pxl vid mov mvi video clip cine loop sweep sweeps pass
whatsapp wa signal telegram file dicom dcm sr sc png jpg jpeg tif tiff bmp mp gif webp avi mha
nrrd nii gz seq series instance plane planes view standard slice pane voluson ge philips samsung
mindray aloka patient pat pt subject case id mrn exam study visit copy kopie copia copie of at
am pm um de the and with without no not on in to for mm cm px week weeks wk ga untitled unnamed download hdr burst ser
vlcsnap ecran st nd rd th du da di del la fetale
"""
_QUALIFIERS = """
left right middle mid centre center median medial lateral upper lower top bottom up down
vertical horizontal transverse trans sagittal coronal axial longitudinal oblique cephalic caudal
first second third last one two three four five six new old good bad best better poor clear
blurry blurred blank empty black white grey gray colour color rgb dark bright small large big
short long zoom zoomed crop cropped cut resized rotated flipped mirrored edit edited original
orig raw final repeat again retake extra other others stray strays misc unknown test sample
example demo phantom measured annotated marked calipers ruler scale scaled unscaled noise noisy
broken corrupt truncated ok true real split dual redo fixed corrected alt try attempt version clean anon anonymized
anonymised
"""

#: The words for the head, abdomen and femur, and for their lengths.
PLANE_WORDS = frozenset(_PLANES.split())
#: The words of which two may be written as one, as in `femurlength`.
BIOMETRY_WORDS = PLANE_WORDS | {*_MEASURES.split(), "fetal", "foetal"}
DESCRIPTIVE_WORDS = BIOMETRY_WORDS | frozenset(f"{_OTHER_ANATOMY} {_FILES} {_QUALIFIERS}".split())
#: The descriptive words that are also common names.
NAME_LIKE_WORDS = frozenset(
    {"white", "black", "grey", "gray", "long", "short", "small", "best", "bright", "hand", "pat"}
)
#: The words after which a number counts the images, planes or series of one exam.
COUNTER_WORDS = PLANE_WORDS | {
    *("im", "img", "image", "frame", "plane", "view", "series", "ser", "seq"),
    *("sweep", "loop", "clip", "cine", "pass", "video"),
}
