"""The words of the synthetic corpus, commonest first. `|` separates German synonyms."""


def _entries(table: str) -> list[list[str]]:
    return [entry.split() for entry in table.replace("\n", ";").split(";") if entry.strip()]


# English singular and plural, gender, German singular and plural.
BEINGS = _entries("""
dog dogs m Hund Hunde; woman women f Frau Frauen; man men m Mann Männer
cat cats f Katze Katzen; child children n Kind Kinder; bird birds m Vogel Vögel
girl girls n Mädchen Mädchen; teacher teachers m Lehrer Lehrer; horse horses n Pferd Pferde
doctor doctors m Arzt|Doktor Ärzte|Doktoren; sister sisters f Schwester Schwestern
friend friends m Freund Freunde; cow cows f Kuh Kühe; baker bakers m Bäcker Bäcker
sheep sheep n Schaf Schafe; mother mothers f Mutter Mütter; king kings m König Könige
goat goats f Ziege Ziegen; fox foxes m Fuchs Füchse; aunt aunts f Tante Tanten
rabbit rabbits n Kaninchen Kaninchen; guest guests m Gast Gäste; duck ducks f Ente Enten
cook cooks m Koch Köche; pig pigs n Schwein Schweine; mouse mice f Maus Mäuse
brother brothers m Bruder Brüder; painter painters m Maler Maler; owl owls f Eule Eulen
wolf wolves m Wolf Wölfe; daughter daughters f Tochter Töchter; thief thieves m Dieb Diebe
camel camels n Kamel Kamele; goose geese f Gans Gänse; frog frogs m Frosch Frösche
""")
THINGS = _entries("""
ball balls m Ball Bälle; book books n Buch Bücher; bag bags f Tasche Taschen
car cars n Auto Autos; letter letters m Brief Briefe; flower flowers f Blume Blumen
picture pictures n Bild|Foto Bilder|Fotos; apple apples m Apfel Äpfel
box boxes f Kiste|Schachtel Kisten|Schachteln; key keys m Schlüssel Schlüssel
hat hats m Hut Hüte; bottle bottles f Flasche Flaschen; knife knives n Messer Messer
chair chairs m Stuhl Stühle; lamp lamps f Lampe Lampen; egg eggs n Ei Eier
basket baskets m Korb Körbe; cup cups f Tasse Tassen; shirt shirts n Hemd Hemden
stone stones m Stein Steine; candle candles f Kerze Kerzen; rope ropes n Seil Seile
spoon spoons m Löffel Löffel; coin coins f Münze Münzen; pillow pillows n Kissen Kissen
""")
PLACES = _entries("""
house houses n Haus Häuser; garden gardens m Garten Gärten; school schools f Schule Schulen
tree trees m Baum Bäume; bridge bridges f Brücke Brücken; shop shops m Laden Läden
church churches f Kirche Kirchen; castle castles n Schloss Schlösser; tower towers m Turm Türme
barn barns f Scheune Scheunen; tent tents n Zelt Zelte; mill mills f Mühle Mühlen
""")

# English singular and plural, German singular and plural.
INTRANSITIVE = _entries("""
runs run rennt rennen; sleeps sleep schläft schlafen; sings sing singt singen
waits wait wartet warten; plays play spielt spielen; jumps jump springt|hüpft springen|hüpfen
laughs laugh lacht lachen; speaks speak spricht|redet sprechen|reden; dances dance tanzt tanzen
works work arbeitet arbeiten; swims swim schwimmt schwimmen; dreams dream träumt träumen
""")
# The same, then the object's case, and the particle of a separable verb.
TRANSITIVE = _entries("""
sees see sieht sehen acc; finds find findet finden acc; follows follow folgt folgen dat
takes take nimmt nehmen acc mit; helps help hilft helfen dat; carries carry trägt tragen acc
gets get bekommt|erhält bekommen|erhalten acc; watches watch sieht sehen dat zu
paints paint malt malen acc; fetches fetch holt holen acc ab; trusts trust vertraut vertrauen dat
needs need braucht|benötigt brauchen|benötigen acc; touches touch fasst fassen acc an
hides hide versteckt verstecken acc; thanks thank dankt danken dat; washes wash wäscht waschen acc
""")
DITRANSITIVE = _entries("""
gives give gibt geben; shows show zeigt zeigen; brings bring bringt bringen
sends send schickt|sendet schicken|senden; lends lend leiht leihen
""")

ADJECTIVES = _entries("""
small klein; old alt; big groß; young jung; red rot; beautiful schön|hübsch; black schwarz
white weiß; new neu; fast schnell; wet nass; heavy schwer; green grün; dirty schmutzig|dreckig
quiet ruhig|still; brown braun; strange seltsam; clean rein; grey grau; warm warm
""")
ADVERBS = _entries("today heute; often oft|häufig; now jetzt; again wieder; sometimes manchmal")
PREPOSITIONS = _entries("in in; behind hinter; beside neben; under unter; near bei")
CONJUNCTIONS = _entries("because weil|da; while während; although obwohl; if wenn|falls")
